//! The trainers' rule for blending: position `i` goes to the dataset with the largest deficit
//! `weight * max(i, 1) - count`, the first on ties. The arithmetic is theirs to the last bit.

pub struct Mixer<'a> {
    weights: &'a [f64],
    counts: Vec<f64>,
    position: u64,
}

impl<'a> Mixer<'a> {
    pub fn new(weights: &'a [f64]) -> Self {
        Self { weights, counts: vec![0.0; weights.len()], position: 0 }
    }

    /// How many positions each dataset has had.
    pub fn counts(&self) -> impl Iterator<Item = u64> {
        self.counts.iter().map(|&count| count as u64)
    }

    /// Gives the next positions their datasets.
    pub fn fill(&mut self, datasets: &mut [u16]) {
        for dataset in datasets {
            let scale = self.position.max(1) as f64;
            let (mut best, mut largest) = (0, f64::NEG_INFINITY);
            for (candidate, (weight, count)) in self.weights.iter().zip(&self.counts).enumerate() {
                let deficit = weight * scale - count;
                if deficit > largest {
                    (best, largest) = (candidate, deficit);
                }
            }
            self.counts[best] += 1.0;
            self.position += 1;
            *dataset = best as u16;
        }
    }
}
