//! Ridge regression that keeps sums in place of its samples.

use serde::{Deserialize, Serialize};

/// The normal equations of a weighted linear regression.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LeastSquares {
    /// The sums of the products of each two inputs: the lower triangle, row by row.
    products: Vec<f64>,
    /// The sums of the products of each input with the target.
    moments: Vec<f64>,
    /// For each input, the number of samples in which it was not zero.
    counts: Vec<f64>,
}

/// Where a row of a lower triangle starts.
fn row_start(row: usize) -> usize {
    row * (row + 1) / 2
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl LeastSquares {
    /// Every sample must have the same number of inputs.
    pub fn add(&mut self, inputs: &[f64], target: f64, weight: f64) {
        self.products.resize(row_start(inputs.len()), 0.0);
        self.moments.resize(inputs.len(), 0.0);
        self.counts.resize(inputs.len(), 0.0);
        for (row, input) in inputs.iter().enumerate() {
            self.counts[row] += f64::from(*input != 0.0);
            let weighted = weight * input;
            self.moments[row] += weighted * target;
            for (sum, other) in self.products[row_start(row)..].iter_mut().zip(&inputs[..=row]) {
                *sum += weighted * other;
            }
        }
    }

    /// Scales the weight of all samples so far.
    pub fn fade(&mut self, share: f64) {
        self.products.iter_mut().chain(&mut self.moments).chain(&mut self.counts).for_each(|sum| *sum *= share);
    }

    /// The coefficients. Each is drawn towards zero as if by `ridge` more samples, whatever the unit of its input. One whose
    /// input has always been zero is zero.
    pub fn solve(&self, ridge: f64) -> Vec<f64> {
        let size = self.moments.len();
        // Cholesky's decomposition, with the forward substitution.
        let mut lower = self.products.clone();
        let mut solution = self.moments.clone();
        for row in 0..size {
            let (above, own) = lower.split_at_mut(row_start(row));
            for column in 0..row {
                let other = &above[row_start(column)..];
                own[column] = (own[column] - dot(&own[..column], other)) / other[column];
            }
            let rest = own[row] * (1.0 + ridge / self.counts[row].max(1.0)) - dot(&own[..row], &own[..row]);
            own[row] = if rest > 1e-250 { rest.sqrt() } else { f64::INFINITY };
            solution[row] = (solution[row] - dot(&own[..row], &solution)) / own[row];
        }
        for row in (0..size).rev() {
            let later: f64 = (row + 1..size).map(|below| lower[row_start(below) + row] * solution[below]).sum();
            solution[row] = (solution[row] - later) / lower[row_start(row) + row];
        }
        solution
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_coefficients_of_any_size_and_shares_one_between_equal_inputs() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut sums = LeastSquares::default();
        for _ in 0..500 {
            let huge = random.f64() * 1e9;
            let tiny = random.f64() * 1e-9;
            sums.add(&[1.0, huge, 0.0, tiny, tiny], 3.0 - 2e-9 * huge + 8e9 * tiny, random.f64());
        }
        for (found, wanted) in sums.solve(1e-4).into_iter().zip([3.0, -2e-9, 0.0, 4e9, 4e9]) {
            assert!((found - wanted).abs() <= 1e-4 * wanted.abs(), "{found} for {wanted}");
        }
    }
}
