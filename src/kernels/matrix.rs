//! f32 matrix products on slices, through the `gemm` crate that candle uses.

#![allow(unsafe_code)]

/// A strided view that lies wholly inside its slice.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    values: &'a [f32],
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a> Matrix<'a> {
    /// Views all of `values` as a matrix, row by row.
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        Self::strided(values, values.len() / columns, columns, columns)
    }

    /// Views `values` as a matrix whose rows start `stride` elements apart.
    pub fn strided(values: &'a [f32], rows: usize, columns: usize, stride: usize) -> Self {
        assert!(fits(values, rows, columns, stride));
        Self { values, shape: [rows, columns], strides: [stride, 1] }
    }

    pub fn t(self) -> Self {
        let ([rows, columns], [down, across]) = (self.shape, self.strides);
        Self { shape: [columns, rows], strides: [across, down], ..self }
    }

    pub fn times(self, right: Self) -> Product<'a> {
        assert_eq!(self.shape[1], right.shape[0]);
        Product { left: self, right, factor: 1.0 }
    }
}

fn fits(values: &[f32], rows: usize, columns: usize, stride: usize) -> bool {
    rows > 0 && (1..=stride).contains(&columns) && (rows - 1) * stride + columns <= values.len()
}

#[must_use]
pub struct Product<'a> {
    left: Matrix<'a>,
    right: Matrix<'a>,
    factor: f32,
}

impl Product<'_> {
    pub fn scaled(self, factor: f32) -> Self {
        Self { factor, ..self }
    }

    pub fn write(self, out: &mut [f32]) {
        self.compute(out, self.right.shape[1], false);
    }

    pub fn write_strided(self, out: &mut [f32], stride: usize) {
        self.compute(out, stride, false);
    }

    pub fn add_to(self, out: &mut [f32]) {
        self.compute(out, self.right.shape[1], true);
    }

    fn compute(&self, out: &mut [f32], stride: usize, add: bool) {
        let Self { left, right, factor } = *self;
        let ([rows, depth], columns) = (left.shape, right.shape[1]);
        assert!(fits(out, rows, columns, stride));
        // SAFETY: all three matrices were checked to lie inside their slices and to agree in
        // shape, and `out` is borrowed mutably, so it overlaps neither input.
        unsafe {
            gemm::gemm(
                rows,
                columns,
                depth,
                out.as_mut_ptr(),
                1,
                stride as isize,
                add,
                left.values.as_ptr(),
                left.strides[1] as isize,
                left.strides[0] as isize,
                right.values.as_ptr(),
                right.strides[1] as isize,
                right.strides[0] as isize,
                1.0,
                factor,
                false,
                false,
                false,
                gemm::Parallelism::None,
            );
        }
    }
}
