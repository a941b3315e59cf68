//! Thinning a list of rows without a random generator.

/// Takes at most `most` of `rows`, evenly spaced. There must be at least one row.
pub fn evenly_spaced<I: ExactSizeIterator>(rows: I, most: usize) -> std::iter::StepBy<I> {
    let step = rows.len().div_ceil(most);
    rows.step_by(step)
}
