//! The reductions, each as the WGSL that `reduce.wgsl` leaves to its variant.

use super::function::Numbers;
use super::wgsl::wgsl;

/// How a reduction makes a value of a row, and perhaps a companion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum,
    Product,
    /// With its position, as `Min` has too.
    Max,
    Min,
    /// The mean, with the sum of the squared deviations from it.
    Moments,
    /// The greatest element, with the sum of the exponentials of the distances from it.
    Exponentials,
}

impl Fold {
    pub const ALL: [Self; 6] =
        [Self::Sum, Self::Product, Self::Max, Self::Min, Self::Moments, Self::Exponentials];

    /// Whether the result is one of the elements, and so has a position.
    pub fn selects(self) -> bool {
        matches!(self, Self::Max | Self::Min)
    }

    /// The words that go with a partial result's value. A final one keeps only the first.
    pub fn companions(self) -> usize {
        match self {
            Self::Sum | Self::Product => 0,
            Self::Max | Self::Min | Self::Exponentials => 1,
            Self::Moments => 4,
        }
    }

    pub fn variants(self) -> &'static [Numbers] {
        let all = &[Numbers::F32, Numbers::Floats, Numbers::U32, Numbers::Integers];
        if matches!(self, Self::Moments | Self::Exponentials) { &all[..2] } else { all }
    }

    pub fn definitions(self, numbers: Numbers) -> String {
        format!("const HAS_COMPANIONS = {};\n", self.companions() > 0) + &self.partials(numbers)
    }

    /// The type `Partial` and its functions.
    fn partials(self, numbers: Numbers) -> String {
        let (neutral, combination) = match self {
            Self::Moments => return wgsl!("moments").to_owned(),
            Self::Exponentials => return wgsl!("exponentials").to_owned(),
            Self::Max | Self::Min => {
                return format!("const LEAST = {};\n{}", self == Self::Min, wgsl!("extreme"));
            }
            Self::Sum => ("Number()", "add"),
            Self::Product => ("ONE", "multiply"),
        };
        let finish = match (self, numbers) {
            (Self::Sum, Numbers::F32 | Numbers::Floats) => {
                "if p.divisor != ONE { return divide(a, p.divisor); }"
            }
            _ => "",
        };
        format!(
            "const NEUTRAL = {neutral};\n\
             fn combine(a: Partial, b: Partial) -> Partial {{ return {combination}(a, b); }}\n\
             fn finish(a: Partial) -> Partial {{ {finish} return a; }}\n{rest}",
            rest = wgsl!("total"),
        )
    }
}
