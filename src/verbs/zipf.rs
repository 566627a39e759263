//! Chooses the records that a gather sends. The same seed gives the same choice at both ends.

use fastrand::Rng;

/// A prime above any population, so that multiplying by it permutes the records.
const SCATTER: u128 = (1 << 61) - 1;

/// Draws from `0..population`, the *k*th most popular with a chance proportional to *k*^-theta.
pub(crate) struct Zipf {
    rng: Rng,
    population: u64,
    theta: f64,
    /// The area under the envelope: 1 up to x = 1, and x^-theta from there to the population.
    area: f64,
}

impl Zipf {
    pub(crate) fn new(population: u64, theta: f64, seed: u64) -> Self {
        let (last, rise) = (population as f64, 1.0 - theta);
        let tail = if rise == 0.0 { last.ln() } else { (rise * last.ln()).exp_m1() / rise };
        Self { rng: Rng::with_seed(seed), population, theta, area: 1.0 + tail }
    }

    /// Draws a record. The popular ones are scattered over the region, as they would be in a database.
    pub(crate) fn record(&mut self) -> u64 {
        if self.theta == 0.0 {
            return self.rng.u64(..self.population);
        }
        (u128::from(self.rank()) * SCATTER % u128::from(self.population)) as u64
    }

    /// Draws a rank, counted from 1, by rejection sampling, which is exact and needs no table.
    fn rank(&mut self) -> u64 {
        let rise = 1.0 - self.theta;
        loop {
            let tail = self.rng.f64() * self.area - 1.0;
            if tail < 0.0 {
                return 1;
            }
            let x = if rise == 0.0 { tail.exp() } else { ((tail * rise).ln_1p() / rise).exp() };
            let rank = x.floor() + 1.0;
            if self.rng.f64() < (x / rank).powf(self.theta) {
                return (rank as u64).min(self.population);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_record_is_drawn_as_often_as_the_law_says() {
        const DRAWS: u32 = 100_000;
        for theta in [0.0, 0.5, 1.0, 2.0] {
            let (mut zipf, mut counts) = (Zipf::new(10, theta, 1), [0u32; 10]);
            (0..DRAWS).for_each(|_| counts[zipf.record() as usize] += 1);
            counts.sort_unstable_by(|a, b| b.cmp(a));
            let weights = (1..=10).map(|rank| f64::from(rank).powf(-theta));
            let sum: f64 = weights.clone().sum();
            for (count, weight) in counts.into_iter().zip(weights) {
                let expected = f64::from(DRAWS) * weight / sum;
                assert!((f64::from(count) - expected).abs() < 4.0 * expected.sqrt(), "{theta}: {counts:?}");
            }
        }
    }
}
