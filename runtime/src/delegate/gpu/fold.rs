//! The reductions, each as the WGSL that `reduce.wgsl` leaves to its variant.

use super::function::Numbers;
use super::shader::wgsl;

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
            Self::Moments => 3,
        }
    }

    pub fn variants(self) -> &'static [Numbers] {
        let all = &[Numbers::F32, Numbers::Floats, Numbers::U32, Numbers::Integers];
        if matches!(self, Self::Moments | Self::Exponentials) { &all[..2] } else { all }
    }

    pub fn definitions(self, numbers: Numbers) -> String {
        let (selects, has_companions) = (self.selects(), self.companions() > 0);
        format!("const SELECTS = {selects};\nconst HAS_COMPANIONS = {has_companions};\n")
            + &self.partials(numbers)
    }

    /// The type `Partial` and its functions.
    fn partials(self, numbers: Numbers) -> String {
        let (neutral, combination) = match self {
            Self::Moments => return wgsl!("moments").to_owned(),
            Self::Exponentials => return wgsl!("exponentials").to_owned(),
            Self::Sum => ("Number()", "Partial(add(a.value, b.value), 0u)"),
            Self::Product => ("ONE", "Partial(multiply(a.value, b.value), 0u)"),
            Self::Max => ("Number()", "choose(a, b, less(a.value, b.value))"),
            Self::Min => ("Number()", "choose(a, b, less(b.value, a.value))"),
        };
        let finish = match (self, numbers) {
            (Self::Sum, Numbers::F32 | Numbers::Floats) => {
                "if p.divisor != ONE { return Partial(divide(a.value, p.divisor), 0u); }"
            }
            _ => "",
        };
        format!(
            "const NEUTRAL = Partial({neutral}, 0u);\n\
             fn combine(a: Partial, b: Partial) -> Partial {{ return {combination}; }}\n\
             fn finish(a: Partial) -> Partial {{ {finish} return a; }}\n{rest}",
            rest = wgsl!("fold"),
        )
    }
}
