//! Every shader variant, and its WGSL. A variant is the key of the pipeline cache.

use super::function::{Function, Numbers};

macro_rules! wgsl {
    ($($file:literal),*) => {
        concat!($(include_str!(concat!("shaders/", $file, ".wgsl"))),*)
    };
}

/// How a reduction joins two partial results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum,
    Product,
    Max,
    Min,
}

impl Fold {
    /// Whether the result is one of the elements, and so has a position.
    pub fn selects(self) -> bool {
        matches!(self, Self::Max | Self::Min)
    }

    fn expression(self) -> &'static str {
        match self {
            Self::Sum => "Partial(add(a.value, b.value), 0u)",
            Self::Product => "Partial(multiply(a.value, b.value), 0u)",
            Self::Max => "choose(a, b, less(a.value, b.value))",
            Self::Min => "choose(a, b, less(b.value, a.value))",
        }
    }
}

macro_rules! plain_shaders {
    ($($source:expr => $($name:ident: $entry_point:literal),*;)*) => {
        /// A shader with only one variant.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Plain {
            $($($name,)*)*
        }

        impl Plain {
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

plain_shaders! {
    wgsl!("serial") => Advance: "advance";
    wgsl!("packing") => Pack: "pack", Unpack: "unpack";
    wgsl!("keys") => Keys: "keys";
    wgsl!("radix") => RadixCount: "count", RadixScatter: "scatter";
    wgsl!("rows") => Gather: "gather", Unflatten: "unflatten", Pair: "pair";
    wgsl!("runs") => Mark: "mark", Inverse: "inverse", Starts: "starts", Lengths: "lengths";
    wgsl!("product", "matmul") => DirectMatmul: "direct", TiledMatmul: "tiled";
    wgsl!("product", "convolution") => DirectConvolution: "direct", TiledConvolution: "tiled";
    concat!("const ONLY = F32;", wgsl!("dtype", "float", "walk", "pool")) =>
        AveragePool: "average", AdaptivePool: "adaptive_average", MaxPool: "largest";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shader {
    Map(Function, Numbers),
    Reduce(Fold, Numbers),
    ScanTotals(Numbers),
    ScanSums(Numbers),
    Plain(Plain),
}

impl Shader {
    /// Every variant that a kernel can ask for.
    pub fn all() -> Vec<Self> {
        let mut all: Vec<_> = Plain::ALL.iter().copied().map(Self::Plain).collect();
        for &function in Function::ALL {
            all.extend(function.variants().iter().map(|&numbers| Self::Map(function, numbers)));
        }
        for numbers in [Numbers::F32, Numbers::U32, Numbers::Integers] {
            let folds = [Fold::Sum, Fold::Product, Fold::Max, Fold::Min];
            all.extend(folds.map(|fold| Self::Reduce(fold, numbers)));
            all.extend([Self::ScanTotals(numbers), Self::ScanSums(numbers)]);
        }
        all
    }

    pub fn entry_point(self) -> &'static str {
        match self {
            Self::Map(..) => "map",
            Self::Reduce(..) => "reduce",
            Self::ScanTotals(_) => "totals",
            Self::ScanSums(_) => "sums",
            Self::Plain(plain) => plain.parts().1,
        }
    }

    pub fn source(self) -> String {
        let own = match self {
            Self::Map(function, numbers) => format!(
                "{}{}fn apply(a: Number, b: Number, c: Number) -> Number {{ return {}; }}",
                arithmetic(numbers),
                wgsl!("walk", "map"),
                function.expression(),
            ),
            Self::Reduce(fold, numbers) => format!(
                "{}{}const SELECTS = {};\n\
                 fn combine(a: Partial, b: Partial) -> Partial {{ return {}; }}",
                arithmetic(numbers),
                wgsl!("walk", "reduce"),
                fold.selects(),
                fold.expression(),
            ),
            Self::ScanTotals(numbers) | Self::ScanSums(numbers) => {
                arithmetic(numbers) + wgsl!("scan")
            }
            Self::Plain(plain) => plain.parts().0.to_owned(),
        };
        own + wgsl!("grid")
    }
}

/// The type `Number` and its functions.
fn arithmetic(numbers: Numbers) -> String {
    let (only, functions) = match numbers {
        Numbers::F32 => ("F32", wgsl!("float", "maths")),
        Numbers::Floats => ("ANY", wgsl!("float", "maths")),
        Numbers::U32 => ("U32", wgsl!("integer")),
        Numbers::Integers => ("ANY", wgsl!("integer")),
    };
    format!("const ONLY = {only};\n{}{functions}", wgsl!("dtype", "number"))
}
