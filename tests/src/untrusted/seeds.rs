//! The sound files that wrong ones are made from.

use std::sync::{LazyLock, OnceLock};

use rushlight::{AlignedVec, Isa};
use rushlight_compiler::{Goal, Optimizer};

use crate::{Listed, fixture, read};

const SETS: [&str; 5] = ["conformance", "features", "int8", "benchmark", "stored"];
/// Larger files add time and no new code paths.
const MAX_FILE: u64 = 16 << 10;
/// Between them, these write every kind of layer, whole and in bands.
const OPTIMIZED: [(Goal, Isa); 3] =
    [(Goal::Speed, Isa::Dsp), (Goal::Speed, Isa::Helium), (Goal::Ram, Isa::Dsp)];

/// A fixture, as it was exported or as the optimizer rewrites it.
pub struct Seed {
    /// Its line of the manifest.
    pub listed: Listed,
    optimized: Option<(Goal, Isa)>,
    bundle: OnceLock<AlignedVec>,
}

impl Seed {
    /// The bundle's bytes.
    pub fn bundle(&self) -> &[u8] {
        self.bundle.get_or_init(|| {
            let exported = read(&self.listed.file);
            let Some((goal, isa)) = self.optimized else { return exported };
            let optimized = Optimizer::new(goal).isa(isa).optimize(&exported).unwrap();
            AlignedVec::copy_of(&optimized.bytes).unwrap()
        })
    }

    /// Whether it has something for the optimizer to work on.
    pub fn is_network(&self) -> bool {
        self.listed.operators.len() > 1 || self.is_int8()
    }

    /// Whether it calls the int8 operators, whose inner loops are in assembly on Arm cores.
    pub fn is_int8(&self) -> bool {
        let starts = ["cortex_m::", "rushlight::"];
        self.listed.operators.iter().any(|name| starts.iter().any(|it| name.starts_with(it)))
    }

    /// Whether the optimizer has rewritten it, now or as a stored file with a chain.
    pub(super) fn is_optimized(&self) -> bool {
        self.optimized.is_some()
            || self.listed.operators.iter().any(|it| it == "rushlight::chain.v1")
    }

    fn is_exported_int8(&self) -> bool {
        self.is_int8() && !self.listed.file.starts_with(fixture("stored"))
    }
}

/// Small bundles that call every operator and use every feature of the format.
pub fn seeds() -> &'static [Seed] {
    static SEEDS: LazyLock<Vec<Seed>> = LazyLock::new(|| {
        let mut seeds = Vec::new();
        for listed in SETS.into_iter().flat_map(|set| Listed::all_in(&fixture(set))) {
            if listed.expects_refusal() || listed.file.metadata().unwrap().len() > MAX_FILE {
                continue;
            }
            let seed =
                |optimized| Seed { listed: listed.clone(), optimized, bundle: OnceLock::new() };
            if seeds.push_mut(seed(None)).is_exported_int8() {
                seeds.extend(OPTIMIZED.map(Some).map(seed));
            }
        }
        seeds
    });
    &SEEDS
}
