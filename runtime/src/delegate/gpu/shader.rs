//! Every shader variant, and its WGSL. A variant is the key of the pipeline cache.

use super::fold::Fold;
use super::function::{Function, Numbers};
use super::wgsl::{unrolled, wgsl};

/// What a product multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operands {
    Matrices,
    Convolution { transposed: bool },
}

impl Operands {
    const ALL: [Self; 3] = [
        Self::Matrices,
        Self::Convolution { transposed: false },
        Self::Convolution { transposed: true },
    ];

    fn source(self) -> String {
        match self {
            Self::Matrices => wgsl!("product", "matmul").to_owned(),
            Self::Convolution { transposed } => {
                format!("const TRANSPOSED = {transposed};\n{}", wgsl!("product", "convolution"))
            }
        }
    }
}

/// An enum of entry points, from lines of a source and the entry points in it.
macro_rules! entry_points {
    ($(#[$doc:meta])* $family:ident; $($source:expr => $($name:ident: $entry_point:literal),*;)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $family {
            $($($name,)*)*
        }

        impl $family {
            const ALL: &[Self] = &[$($(Self::$name,)*)*];

            /// Its source and its entry point.
            fn parts(self) -> (&'static str, &'static str) {
                match self {
                    $($(Self::$name => ($source, $entry_point),)*)*
                }
            }
        }
    };
}

entry_points! {
    /// A shader that reads elements as keys.
    Keyed;
    wgsl!("bitonic") => Bitonic: "sort";
    wgsl!("prefix", "tile", "radix") =>
        RadixSurvey: "survey", RadixCount: "count", RadixAccumulate: "accumulate", RadixScatter: "scatter";
    wgsl!("prefix", "runs") => CountRuns: "count", NumberRuns: "number";
    wgsl!("rows") => Gather: "gather", Mark: "mark", Pair: "pair", Lengths: "lengths";
}

entry_points! {
    /// A shader with only one variant.
    Plain;
    wgsl!("serial") => Advance: "advance";
    wgsl!("packing") => Pack: "pack", Unpack: "unpack";
    concat!("const ONLY = F32;", wgsl!("dtype", "number", "float", "division", "maths", "walk", "pool")) =>
        AveragePool: "average", AdaptivePool: "adaptive_average", MaxPool: "largest";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shader {
    Map(Function, Numbers),
    Normalize(Numbers),
    Reduce(Fold, Numbers),
    Scan(Numbers),
    /// With the columns of each team.
    Thin(Operands, usize),
    /// With the rows and the columns of each lane.
    Tiled(Operands, [usize; 2]),
    /// With the words in an element.
    Keyed(Keyed, usize),
    Plain(Plain),
}

impl Shader {
    /// The variants of [`Tiled`](Self::Tiled), from the largest.
    pub const TILES: [[usize; 2]; 5] = [[8, 4], [4, 4], [2, 4], [4, 2], [2, 2]];

    /// The columns of the wider variant of [`Thin`](Self::Thin).
    pub const THIN_COLUMNS: usize = 4;

    /// Every variant that a kernel can ask for.
    pub fn all() -> Vec<Self> {
        let mut all: Vec<_> = Plain::ALL.iter().copied().map(Self::Plain).collect();
        all.extend(Keyed::ALL.iter().flat_map(|&keyed| [1, 2].map(|it| Self::Keyed(keyed, it))));
        for &function in Function::ALL {
            all.extend(function.variants().iter().map(|&numbers| Self::Map(function, numbers)));
        }
        all.extend([Numbers::F32, Numbers::Floats].map(Self::Normalize));
        for fold in Fold::ALL {
            all.extend(fold.variants().iter().map(|&numbers| Self::Reduce(fold, numbers)));
        }
        for operands in Operands::ALL {
            all.extend([1, Self::THIN_COLUMNS].map(|columns| Self::Thin(operands, columns)));
            all.extend(Self::TILES.map(|tile| Self::Tiled(operands, tile)));
        }
        all.extend(Fold::Sum.variants().iter().copied().map(Self::Scan));
        all
    }

    pub fn entry_point(self) -> &'static str {
        match self {
            Self::Map(..) => "map",
            Self::Normalize(_) => "normalize",
            Self::Reduce(..) => "reduce",
            Self::Scan(_) => "scan",
            Self::Thin(..) => "thin",
            Self::Tiled(..) => "tiled",
            Self::Keyed(keyed, _) => keyed.parts().1,
            Self::Plain(plain) => plain.parts().1,
        }
    }

    pub fn source(self) -> String {
        let own = match self {
            Self::Map(function, numbers) => format!(
                "{}{}fn apply(a: Number, b: Number, c: Number) -> Number {{ return {}; }}",
                striped(numbers),
                wgsl!("map"),
                function.expression(),
            ),
            Self::Normalize(numbers) => striped(numbers) + wgsl!("normalize"),
            Self::Reduce(fold, numbers) => {
                arithmetic(numbers)
                    + wgsl!("walk", "team", "split", "reduce")
                    + &fold.definitions(numbers)
            }
            Self::Thin(operands, columns) => {
                let columns = format!("const COLUMNS: u32 = {columns}u;\n");
                operands.source() + &columns + wgsl!("team", "thin")
            }
            Self::Tiled(operands, [rows, columns]) => {
                let (width, vectors) = (rows.min(4), rows.div_ceil(4));
                let tile = format!(
                    "const ROWS: u32 = {rows}u;\nalias Rows = vec{width}<f32>;\n\
                     const VECTORS: u32 = {vectors}u;\n\
                     const COLUMNS: u32 = {columns}u;\nalias Columns = vec{columns}<f32>;\n"
                );
                operands.source() + &tile + wgsl!("tiled")
            }
            Self::Scan(numbers) => arithmetic(numbers) + wgsl!("walk", "team", "split", "scan"),
            Self::Keyed(keyed, words) => {
                format!("const WORDS = {words}u;\n{}{}", wgsl!("keys"), keyed.parts().0)
            }
            Self::Plain(plain) => plain.parts().0.to_owned(),
        };
        unrolled(&own) + wgsl!("grid")
    }
}

/// What the elementwise shaders start with.
fn striped(numbers: Numbers) -> String {
    // Each element that is loaded at once has its own copy of the conversions, which take long to compile.
    let at_once = if matches!(numbers, Numbers::F32 | Numbers::U32) { 4 } else { 2 };
    format!("const AT_ONCE: u32 = {at_once}u;\n{}{}", arithmetic(numbers), wgsl!("walk", "stripes"))
}

/// The type `Number` and its functions.
fn arithmetic(numbers: Numbers) -> String {
    let (only, functions) = match numbers {
        Numbers::F32 => ("F32", wgsl!("float", "division", "maths")),
        Numbers::Floats => ("ANY", wgsl!("float", "division", "maths")),
        Numbers::U32 => ("U32", wgsl!("integer")),
        Numbers::Integers => ("ANY", wgsl!("integer")),
    };
    format!("const ONLY = {only};\n{}{functions}", wgsl!("dtype", "number"))
}
