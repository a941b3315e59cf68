//! The vector instructions, chosen at run time, and the one loop that is written for each.

#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
mod arm;
#[cfg(target_arch = "x86_64")]
mod x86;

/// A tile of the product is `ROWS` tokens by `PANELS * PANEL` outputs.
pub const ROWS: usize = 4;
pub const PANEL: usize = 16;
pub const PANELS: usize = 4;

/// One step along the inputs is `QUADS` groups of four.
pub const QUADS: usize = 4;
pub const STEP: usize = 4 * QUADS;

pub type TokenStep = [[[u8; 4]; QUADS]; ROWS];
pub type Tile = [[[i32; PANEL]; PANELS]; ROWS];

/// The weights of one panel for one step along the inputs. Each weight is its level times its gain.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct WeightStep {
    pub levels: [[[i8; 4]; PANEL]; QUADS],
    /// Each output has one gain for the first two inputs of every quad, and one for the last two.
    /// They are all 1 unless the kernel has narrow sums.
    pub gains: [[i16; 2]; PANEL],
}

// SAFETY: integers only, so zero is a value.
unsafe impl bytemuck::Zeroable for WeightStep {}
// SAFETY: integers only, and both fields are whole cache lines, so there is no padding.
unsafe impl bytemuck::Pod for WeightStep {}

/// A set of vector instructions. A value of this type proves that the processor has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel(Instructions);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Instructions {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni,
    #[cfg(target_arch = "aarch64")]
    NeonDotProduct,
}

impl Kernel {
    pub const PORTABLE: Self = Self(Instructions::Portable);

    /// Lists the kernels that this processor can run, the slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        [
            (Instructions::Portable, true),
            #[cfg(target_arch = "x86_64")]
            (
                Instructions::Avx2,
                is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            ),
            #[cfg(target_arch = "x86_64")]
            (
                Instructions::Avx512Vnni,
                is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512bw")
                    && is_x86_feature_detected!("avx512vnni"),
            ),
            #[cfg(target_arch = "aarch64")]
            (Instructions::NeonDotProduct, std::arch::is_aarch64_feature_detected!("dotprod")),
        ]
        .into_iter()
        .filter_map(|(instructions, present)| present.then_some(Self(instructions)))
    }

    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self::PORTABLE)
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Instructions::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512Vnni => "avx512-vnni",
            #[cfg(target_arch = "aarch64")]
            Instructions::NeonDotProduct => "neon-dotprod",
        }
    }

    /// AVX2 multiplies bytes into 16-bit sums. Weights packed for it keep a whole step within
    /// those, and widening then multiplies by the gains at no extra cost.
    pub fn has_narrow_sums(self) -> bool {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => true,
            _ => false,
        }
    }

    /// What its products take from every activation. Arm's dot product needs both factors signed.
    pub fn activation_offset(self) -> i32 {
        match self.0 {
            #[cfg(target_arch = "aarch64")]
            Instructions::NeonDotProduct => 128,
            _ => 0,
        }
    }

    /// Whether its registers hold the sums of more than 16 queries of attention.
    pub fn has_many_registers(self) -> bool {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512Vnni => true,
            _ => false,
        }
    }

    /// Compiles `work` once for each set of instructions. It, and whatever it calls that should be
    /// vectorised, must be `#[inline(always)]`.
    #[inline(always)]
    pub fn vectorised<T>(self, work: impl FnOnce() -> T) -> T {
        match self.0 {
            Instructions::Portable => work(),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `available` found these instructions.
            Instructions::Avx2 => unsafe { x86::with_avx2(work) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `available` found these instructions.
            Instructions::Avx512Vnni => unsafe { x86::with_avx512(work) },
            // Every aarch64 processor has the other vector instructions.
            #[cfg(target_arch = "aarch64")]
            Instructions::NeonDotProduct => work(),
        }
    }

    /// `weights` is `PANELS` panels, one after another, each as many steps long as `tokens`.
    /// They were packed for this kernel, or for any if this is the portable one.
    #[inline(always)]
    pub fn multiply(self, tokens: &[TokenStep], weights: &[WeightStep], tile: &mut Tile) {
        match self.0 {
            Instructions::Portable => multiply_portable(tokens, weights, tile),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `available` found these instructions.
            Instructions::Avx2 => unsafe { x86::multiply_avx2(tokens, weights, tile) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `available` found these instructions.
            Instructions::Avx512Vnni => unsafe { x86::multiply_vnni(tokens, weights, tile) },
            #[cfg(target_arch = "aarch64")]
            // SAFETY: `available` found these instructions.
            Instructions::NeonDotProduct => unsafe { arm::multiply(tokens, weights, tile) },
        }
    }
}

/// The sums cannot overflow. They wrap only because checks would keep the loops scalar.
fn multiply_portable(tokens: &[TokenStep], weights: &[WeightStep], tile: &mut Tile) {
    for (p, panel) in weights.chunks_exact(tokens.len()).enumerate() {
        let mut sums = [[0; PANEL]; ROWS];
        for (tokens, weights) in tokens.iter().zip(panel) {
            for (output, gains) in weights.gains.iter().enumerate() {
                let column: [i16; STEP] = std::array::from_fn(|input| {
                    i16::from(weights.levels[input / 4][output][input % 4])
                        .wrapping_mul(gains[input % 4 / 2])
                });
                for (sums, token) in sums.iter_mut().zip(tokens) {
                    let product = |(&a, w)| i32::from(a) * i32::from(w);
                    let products = token.as_flattened().iter().zip(column).map(product);
                    sums[output] = products.fold(sums[output], i32::wrapping_add);
                }
            }
        }
        tile.iter_mut().zip(sums).for_each(|(row, sums)| row[p] = sums);
    }
}
