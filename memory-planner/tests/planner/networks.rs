//! Seeded problems in the shapes that programs have, for the tests and the benchmark.

use fastrand::Rng;
use rushlight_planner::{Buffer, Overlap};

#[derive(Default)]
pub struct Network {
    pub buffers: Vec<Buffer>,
    pub overlaps: Vec<Overlap>,
}

/// One tensor of a chain: its size, and how far it must lead the tensor before it when its layer
/// runs forwards, or trail it when the layer runs backwards, if the layer can.
#[derive(Clone, Copy)]
pub struct Layer {
    pub size: u64,
    pub forwards: Option<u64>,
    pub backwards: Option<u64>,
}

/// Layers whose size wanders, of which some can run backwards if `reversible`.
pub fn layers(rng: &mut Rng, count: usize, reversible: bool) -> Vec<Layer> {
    let mut size = 4096;
    let layer = |_| {
        let input = size;
        if rng.u32(..4) == 0 {
            size = 16 * rng.u64(64..512);
        }
        let rows = 16 * rng.u64(1..32);
        let distance = rows + size.saturating_sub(input);
        Layer {
            size,
            forwards: (rng.u32(..32) > 0).then_some(distance),
            backwards: (reversible && rng.bool()).then_some(distance),
        }
    };
    (0..count).map(layer).collect()
}

/// Layers of much the same size that run only forwards. Their offsets drift down until a layer
/// must jump to the top, so the optimum is far above the lower bound.
pub fn drifting_layers(rng: &mut Rng, count: usize) -> Vec<Layer> {
    let layer = |_| Layer {
        size: 16 * rng.u64(400..512),
        forwards: Some(16 * rng.u64(1..40)),
        backwards: None,
    };
    (0..count).map(layer).collect()
}

impl Network {
    /// `count` buffers with unrelated sizes, each live for up to `longest` births.
    pub fn scattered(rng: &mut Rng, count: u32, longest: u32) -> Self {
        let buffer = |_| {
            let (start, magnitude) = (rng.u32(..count), rng.u32(6..18));
            Buffer::new(rng.u64(1..1 << magnitude), start..start + rng.u32(1..=longest)).aligned(16)
        };
        Self { buffers: (0..count).map(buffer).collect(), overlaps: Vec::new() }
    }

    /// Each layer reads only the one before it.
    pub fn chain(layers: &[Layer]) -> Self {
        let mut network = Self::default();
        for (index, layer) in layers.iter().enumerate() {
            let output = network.add(layer.size, index as u32, 2);
            if let Some(input) = output.checked_sub(1) {
                network.allow(output, input, layer);
            }
        }
        network
    }

    /// Blocks of three layers with scratch, around which a block's input waits to be added in
    /// place, or to be concatenated.
    pub fn residual(rng: &mut Rng, blocks: u32) -> Self {
        let mut network = Self::default();
        let mut input = network.add(2048, 0, 5);
        for time in (0..blocks).map(|block| 1 + 4 * block) {
            let mut last = None;
            let mut stages = layers(rng, 3, true);
            stages[2].size = network.buffers[input].size().min(4096);
            for (time, layer) in (time..).zip(&stages) {
                network.add(rng.u64(1..200), time, 1);
                let output = network.add(layer.size, time, 2);
                if let Some(last) = last.replace(output) {
                    network.allow(output, last, layer);
                }
            }
            let branch = network.buffers.len() - 1;
            let sizes = [input, branch].map(|buffer| network.buffers[buffer].size());
            let output = if sizes[0] < 4096 && rng.u32(..4) == 0 {
                let whole = network.add(sizes[0] + sizes[1], time + 3, 5);
                network.buffers[input] = network.buffers[input].alias_of(whole, 0);
                network.buffers[branch] = network.buffers[branch].alias_of(whole, sizes[0]);
                whole
            } else {
                let sum = network.add(16 * rng.u64(64..256), time + 3, 5);
                network
                    .overlaps
                    .extend([Overlap::in_place(sum, input), Overlap::in_place(sum, branch)]);
                sum
            };
            input = output;
        }
        network
    }

    fn add(&mut self, size: u64, time: u32, duration: u32) -> usize {
        self.buffers.push(Buffer::new(size, time..time + duration).aligned(16));
        self.buffers.len() - 1
    }

    fn allow(&mut self, output: usize, input: usize, layer: &Layer) {
        self.overlaps
            .extend(layer.forwards.map(|distance| Overlap::starts_before(output, input, distance)));
        self.overlaps
            .extend(layer.backwards.map(|distance| Overlap::ends_after(output, input, distance)));
    }
}

/// The least bytes that any plan of [`Network::chain`] takes.
///
/// A layer is either below or above the one before, so within a given capacity it is enough to
/// know the lowest and the highest offset that each can have.
pub fn chain_optimum(layers: &[Layer]) -> u64 {
    let fits = |capacity: i64| {
        let (mut lowest, mut highest) = (0, capacity - layers[0].size as i64);
        for pair in layers.windows(2) {
            let (input, size) = (pair[0].size as i64, pair[1].size as i64);
            let below = pair[1].forwards.map_or(size, |distance| size.min(distance as i64));
            let above = pair[1]
                .backwards
                .map_or(input, |distance| input.min(input + distance as i64 - size));
            let ranges = [(0, highest - below), (lowest + above, capacity)];
            let open = ranges
                .map(|(from, to)| (from.max(0), to.min(capacity - size)))
                .into_iter()
                .filter(|(from, to)| from <= to);
            match open.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) {
                Some(range) => (lowest, highest) = range,
                None => return false,
            }
        }
        true
    };
    let largest = layers.iter().map(|layer| layer.size).max().unwrap_or(0);
    (largest..=2 * largest)
        .step_by(16)
        .find(|&capacity| fits(capacity as i64))
        .unwrap_or(2 * largest)
}
