//! The reductions, each as the WGSL that `reduce.wgsl` leaves to its variant.

use super::function::Numbers;

/// How a reduction makes one number of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum,
    Product,
    Max,
    Min,
    /// The sum of the squares of the distances from a centre.
    Squares,
    /// The sum of the exponentials of those.
    Exponentials,
}

impl Fold {
    pub const ALL: [Self; 6] =
        [Self::Sum, Self::Product, Self::Max, Self::Min, Self::Squares, Self::Exponentials];

    /// Whether the result is one of the elements, and so has a position.
    pub fn selects(self) -> bool {
        matches!(self, Self::Max | Self::Min)
    }

    fn has_centre(self) -> bool {
        matches!(self, Self::Squares | Self::Exponentials)
    }

    /// The fold that joins this one's partial results.
    pub fn of_partials(self) -> Self {
        if self.has_centre() { Self::Sum } else { self }
    }

    pub fn variants(self) -> &'static [Numbers] {
        let all = &[Numbers::F32, Numbers::Floats, Numbers::U32, Numbers::Integers];
        if self.has_centre() { &all[..2] } else { all }
    }

    pub fn definitions(self, numbers: Numbers) -> String {
        let (neutral, combination) = match self.of_partials() {
            Self::Product => ("ONE", "Partial(multiply(a.value, b.value), 0u)"),
            Self::Max => ("Number()", "choose(a, b, less(a.value, b.value))"),
            Self::Min => ("Number()", "choose(a, b, less(b.value, a.value))"),
            _ => ("Number()", "Partial(add(a.value, b.value), 0u)"),
        };
        let term = match self {
            Self::Squares => "multiply(subtract(a, centre), subtract(a, centre))",
            Self::Exponentials => "exponential(subtract(a, centre))",
            _ => "a",
        };
        let centre = if self.has_centre() { "centres[row]" } else { "Number()" };
        let divides =
            self.of_partials() == Self::Sum && matches!(numbers, Numbers::F32 | Numbers::Floats);
        let finish =
            if divides { "if p.divisor != ONE { return divide(a, p.divisor); }" } else { "" };
        format!(
            "const NEUTRAL = {neutral};\n\
             const SELECTS = {selects};\n\
             fn combine(a: Partial, b: Partial) -> Partial {{ return {combination}; }}\n\
             fn centre_of(row: u32) -> Number {{ return {centre}; }}\n\
             fn term(a: Number, centre: Number) -> Number {{ return {term}; }}\n\
             fn finish(a: Number) -> Number {{ {finish} return a; }}\n",
            selects = self.selects(),
        )
    }
}
