//! The one factorisation that fitting needs.

/// The inverse of L, where L·Lᵀ is the given positive-definite matrix.
pub fn inverse_cholesky(mut matrix: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    let size = matrix.len();
    let mut inverse: Vec<Vec<f64>> = Vec::with_capacity(size);
    for i in 0..size {
        for j in 0..=i {
            let known: f64 = matrix[i][..j].iter().zip(&matrix[j]).map(|(a, b)| a * b).sum();
            let rest = matrix[i][j] - known;
            matrix[i][j] = if i == j { rest.sqrt() } else { rest / matrix[j][j] };
        }
        let mut row = vec![0.0; size];
        row[i] = 1.0;
        for (earlier, factor) in inverse.iter().zip(&matrix[i]) {
            row.iter_mut().zip(earlier).for_each(|(value, above)| *value -= factor * above);
        }
        inverse.push(row.iter().map(|value| value / matrix[i][i]).collect());
    }
    inverse
}
