//! What an object of the C API has code for, and the symbols that it gives each part.
//!
//! An object holds no model. Cargo builds one for exactly what some models use; a prebuilt one has every
//! operator and loop for some dtypes. [`specialize`](super::specialize) makes a library of either.

use std::collections::BTreeSet;

use rushlight::kernels::chain::Kind;
use rushlight::ops;
use rushlight::tensor::DType::{F32, I8, I16, I32, I64, U8};
use rushlight::tensor::DTypes;
use rushlight_compiler::compile::Tables;
use rushlight_compiler::selection::{Selection, kernel_set, loop_of};
use rushlight_compiler::sizes::DirectCall;
use xxhash_rust::xxh32::xxh32;

use super::syntax::in_c;

/// The interpreter's table, and its length. An object only refers to them.
pub const OPERATORS: &str = "rushlight_operators";
pub const OPERATOR_COUNT: &str = "rushlight_operator_count";
/// The interpreter's `KernelSet`.
pub const KERNELS: &str = "rushlight_kernels";

/// The symbol of an operator, as the interpreter calls it.
pub fn operator_symbol(name: &str) -> String {
    format!("rushlight_operator_{}", in_c(name))
}

/// The symbol of an operator, as a compiled model calls it.
pub fn call_symbol(call: &DirectCall) -> String {
    format!("rushlight_{}_{}", if call.is_general { "general" } else { "call" }, in_c(call.name))
}

/// The symbol of a layer's loop.
pub fn loop_symbol(kind: Kind) -> String {
    format!("rushlight_loop_{}", kind.name())
}

/// The symbol of a compiled model's tables. It ends in their digest, so no other model's functions link
/// with them.
pub fn tables_symbol(model: &str, tables: &Tables) -> String {
    format!("{model}_tables_{:08x}", xxh32(bytemuck::cast_slice(&tables.words), 0))
}

/// What a prebuilt object has code for. A linker drops operators, but neither dtypes nor features.
#[derive(Clone, Copy)]
pub struct Flavour {
    pub name: &'static str,
    dtypes: DTypes,
    feature: Option<&'static str>,
}

/// The runtime's features. Each includes those before it.
const FEATURES: [Option<&str>; 3] = [None, Some("planned-scratch"), Some("full")];
/// With float inputs and outputs, and scratch that is declared as bytes.
const INT8: DTypes = DTypes::of(&[I8, I32, F32, U8]);
/// `export` takes float outputs from sums in int16.
const EXPORTED: DTypes = DTypes::of(&[I8, I16, I32, F32, U8]);

impl Flavour {
    /// From the least code to the most.
    pub const ALL: [Self; 6] = [
        Self { name: "f32", dtypes: DTypes::of(&[F32]), feature: FEATURES[0] },
        Self { name: "f32-optimized", dtypes: DTypes::of(&[F32]), feature: FEATURES[1] },
        Self { name: "f32-indices", dtypes: DTypes::of(&[F32, I64]), feature: FEATURES[1] },
        Self { name: "int8", dtypes: INT8, feature: FEATURES[0] },
        Self { name: "int8-optimized", dtypes: EXPORTED, feature: FEATURES[1] },
        Self { name: "all", dtypes: DTypes::ALL, feature: FEATURES[2] },
    ];

    pub fn contents(self) -> Contents {
        Contents::everything(self.dtypes, self.feature)
    }
}

impl clap::ValueEnum for Flavour {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        Some(self.name.into())
    }
}

#[derive(Hash)]
pub struct Contents {
    /// The interpreter's operators.
    pub operators: BTreeSet<String>,
    /// The kernels that it runs in a chain.
    pub kinds: BTreeSet<Kind>,
    /// What the compiled models call.
    pub calls: BTreeSet<DirectCall>,
    pub loops: BTreeSet<Kind>,
    dtypes: u32,
    /// The runtime's feature.
    pub feature: Option<&'static str>,
}

impl Contents {
    /// What the interpreter needs for the programs of `selection`, and these compiled models for theirs.
    pub fn of(selection: &Selection, models: &[&Tables]) -> Self {
        let needs_full = models.iter().any(|it| it.needs_full);
        Self {
            operators: selection.operators().clone(),
            kinds: selection.kinds().clone(),
            calls: models.iter().flat_map(|it| it.calls.clone()).collect(),
            loops: models.iter().flat_map(|it| it.loops.clone()).collect(),
            dtypes: models.iter().fold(selection.dtypes(), |all, it| all | it.dtypes),
            feature: if needs_full { Some("full") } else { selection.feature() },
        }
    }

    /// Every operator and loop, with code for these `dtypes`.
    pub fn everything(dtypes: DTypes, feature: Option<&'static str>) -> Self {
        let calls = ops::all().iter().flat_map(|operator| {
            let has_both = feature == Some("full") && operator.has_slow_path();
            let ways = [false].into_iter().chain(has_both.then_some(true));
            ways.map(|is_general| DirectCall { name: operator.name(), is_general })
        });
        Self {
            calls: calls.collect(),
            loops: Kind::ALL.iter().copied().collect(),
            dtypes: dtypes.bits(),
            feature,
            ..Self::of(&Selection::everything(), &[])
        }
    }

    /// Whether a prebuilt object has all this code.
    pub fn fits(&self, flavour: Flavour) -> bool {
        let rank = |feature| FEATURES.iter().position(|&it| it == feature);
        rank(self.feature) <= rank(flavour.feature) && self.dtypes & !flavour.dtypes.bits() == 0
    }

    /// The source of the C crate's `selection` module.
    pub fn source(&self) -> String {
        let mut statics = vec![format!("{KERNELS}: KernelSet = {}", kernel_set(&self.kinds))];
        let called = self.calls.iter().map(|call| call.name);
        for name in BTreeSet::from_iter(self.operators.iter().map(String::as_str).chain(called)) {
            let operator = match name {
                ops::chain::NAME => format!("ops::chain::with_kernels(&{KERNELS})"),
                _ => format!("ops::select::<{:#x}>({name:?})", self.dtypes),
            };
            statics.push(format!("{}: Operator = {operator}", operator_symbol(name)));
        }
        for call in &self.calls {
            let (how, operator) = (call.constructor(), operator_symbol(call.name));
            statics.push(format!(
                "{}: DirectCall = DirectCall::{how}(&{operator})",
                call_symbol(call)
            ));
        }
        for &kind in &self.loops {
            statics.push(format!("{}: Loop = {}", loop_symbol(kind), loop_of(kind)));
        }
        format!(
            "#![allow(unused)]\n\
             use rushlight::kernels::chain::{{KernelSet, compiled::Loop}};\n\
             use rushlight::{{compiled::DirectCall, ops::{{self, Operator}}}};\n\
             #[allow(improper_ctypes)]\n\
             unsafe extern \"C\" {{ static {OPERATORS}: [Operator; 0]; static {OPERATOR_COUNT}: usize; }}\n\
             pub fn operators() -> &'static [Operator] {{\n\
                 unsafe {{ core::slice::from_raw_parts((&raw const {OPERATORS}).cast(), {OPERATOR_COUNT}) }}\n\
             }}\n{}",
            String::from_iter(
                statics.iter().map(|it| format!("#[unsafe(no_mangle)]\nstatic {it};\n"))
            )
        )
    }
}
