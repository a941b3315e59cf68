//! A distribution with one peak, given by its density at evenly spaced shares.

/// The density is linear between its points, and 0 outside them.
#[derive(Clone, Debug)]
pub struct Table {
    start: f64,
    step: f64,
    /// The density at each point, in units of mass for each step.
    density: Vec<f64>,
    /// The mass below each point.
    mass: Vec<f64>,
}

impl Table {
    /// `density` has at least two points, and need not integrate to 1.
    pub fn new(start: f64, end: f64, mut density: Vec<f64>) -> Self {
        let mut mass = vec![0.0; density.len()];
        for i in 1..density.len() {
            mass[i] = mass[i - 1] + (density[i - 1] + density[i]) / 2.0;
        }
        let total = mass[density.len() - 1];
        mass.iter_mut().chain(&mut density).for_each(|value| *value /= total);
        Self { start, step: (end - start) / (density.len() - 1) as f64, density, mass }
    }

    pub fn uniform() -> Self {
        Self::new(0.0, 1.0, vec![1.0; 2])
    }

    /// Gives the distribution of 1 minus the share.
    pub fn mirrored(&self) -> Self {
        let end = self.start + self.step * self.steps() as f64;
        Self::new(1.0 - end, 1.0 - self.start, self.density.iter().rev().copied().collect())
    }

    pub fn cdf(&self, share: f64) -> f64 {
        let position = ((share - self.start) / self.step).clamp(0.0, self.steps() as f64);
        let i = (position as usize).min(self.steps() - 1);
        let (into, rise) = (position - i as f64, self.density[i + 1] - self.density[i]);
        self.mass[i] + into * (self.density[i] + into * rise / 2.0)
    }

    pub fn quantile(&self, mass: f64) -> f64 {
        self.at_mass(mass).0
    }

    /// Finds the shortest interval that holds `level` of the mass. Of equally short ones, it takes
    /// the middle one.
    pub fn highest_density(&self, level: f64) -> (f64, f64) {
        const HALVINGS: usize = 24;
        let taller_below = |below: f64| self.at_mass(below).1 - self.at_mass(below + level).1;
        let (mut least, mut most) = (0.0, 1.0 - level);
        match (taller_below(least) > 0.0, taller_below(most) < 0.0) {
            (true, _) => return (self.start.max(0.0), self.quantile(level)),
            (_, true) => return (self.quantile(most), self.quantile(1.0)),
            _ => {}
        }
        for _ in 0..HALVINGS {
            let middle = (least + most) / 2.0;
            let excess = taller_below(middle);
            least = if excess <= 0.0 { middle } else { least };
            most = if excess >= 0.0 { middle } else { most };
        }
        (self.quantile(least), self.quantile(least + level))
    }

    /// The share with `mass` below it, and the density there.
    fn at_mass(&self, mass: f64) -> (f64, f64) {
        let i = self.mass.partition_point(|&below| below <= mass).clamp(1, self.steps()) - 1;
        let (left, rise) = (self.density[i], self.density[i + 1] - self.density[i]);
        let wanted = mass - self.mass[i];
        let height = (left * left + 2.0 * rise * wanted).max(0.0).sqrt();
        let into = if mass >= 1.0 { 1.0 } else { 2.0 * wanted / (left + height).max(1e-300) };
        ((self.start + (i as f64 + into.min(1.0)) * self.step).clamp(0.0, 1.0), height)
    }

    fn steps(&self) -> usize {
        self.density.len() - 1
    }
}
