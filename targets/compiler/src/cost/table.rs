//! The fitted cycles of every term, and estimates that are sums of such terms.

use std::collections::HashMap;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::sync::LazyLock;

use rushlight::Isa;

/// The instruction sets, in the order of the table's columns.
const COLUMNS: [Isa; 7] =
    [Isa::Dsp, Isa::Helium, Isa::Armv6m, Isa::Armv7m, Isa::Rv32, Isa::Rv32Vector, Isa::Xtensa];

/// No estimate is larger, so that sums of them do not overflow.
const MOST: f64 = (1u64 << 40) as f64;

/// A term's name, and its cycles in each column.
type Row = (&'static str, [f64; COLUMNS.len()]);

/// The terms of each kernel. `scripts/fit-costs` writes the file, and no cell holds a comma.
static TABLE: LazyLock<HashMap<&str, Vec<Row>>> = LazyLock::new(|| {
    let mut table = HashMap::<_, Vec<_>>::new();
    for line in include_str!("costs.csv").lines().skip(1) {
        let mut cells = line.split(',');
        let mut next = || cells.next().unwrap_or_default();
        let (kernel, term) = (next(), next());
        table
            .entry(kernel)
            .or_default()
            .push((term, COLUMNS.map(|_| next().parse().unwrap_or(0.0))));
    }
    table
});

/// A thing that a kernel does, and how often.
pub type Count = (&'static str, usize);

/// What the cycles are estimated for.
#[derive(Clone, Copy)]
pub struct Costs {
    /// The core's instruction set.
    pub isa: Isa,
    /// Whether the model is compiled. Otherwise the interpreter runs it.
    pub is_compiled: bool,
    /// Whether estimates keep their [terms](Estimate::terms), which only the fitter needs.
    pub keeps_terms: bool,
}

impl Costs {
    /// For the interpreter, which is the slower way to run any plan.
    pub fn interpreted(isa: Isa) -> Self {
        Self { isa, is_compiled: false, keeps_terms: false }
    }

    /// What only the interpreter does.
    pub(crate) fn interpreting(self, counts: &[Count]) -> Estimate {
        if self.is_compiled { Estimate::default() } else { self.of("interpreter", counts) }
    }

    /// The cycles of a kernel that does each of these things so often. A term that was never fitted
    /// costs nothing, so the fitter's next sweep is sure to reach a new kernel.
    pub(crate) fn of(self, kernel: &'static str, counts: &[Count]) -> Estimate {
        // No board runs the portable loops, so those go by the first column.
        let column = COLUMNS.iter().position(|&it| it == self.isa).unwrap_or(0);
        let rows = TABLE.get(kernel).map_or(&[][..], Vec::as_slice);
        let cost = |&(term, count): &Count| {
            rows.iter().find(|row| row.0 == term).map_or(0.0, |row| row.1[column] * count as f64)
        };
        let kept = if self.keeps_terms { counts } else { &[] };
        Estimate {
            cycles: counts.iter().filter(|it| it.1 > 0).map(cost).sum(),
            terms: kept.iter().map(|&(term, count)| (kernel, term, count as f64)).collect(),
        }
    }
}

/// Some cycles.
#[derive(Clone, Default)]
pub struct Estimate {
    cycles: f64,
    /// What they are the sum of: each a kernel, one of its terms, and a count.
    pub terms: Vec<(&'static str, &'static str, f64)>,
}

impl Estimate {
    /// The whole number of them.
    pub fn cycles(&self) -> u64 {
        self.cycles.min(MOST) as u64
    }

    pub(crate) fn times(mut self, factor: f64) -> Self {
        self.cycles *= factor;
        self.terms.iter_mut().for_each(|term| term.2 *= factor);
        self
    }
}

impl AddAssign for Estimate {
    fn add_assign(&mut self, other: Self) {
        self.cycles += other.cycles;
        self.terms.extend(other.terms);
    }
}

impl Add for Estimate {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self += other;
        self
    }
}

impl Sum for Estimate {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}
