//! One image for many compiled models: it has every loop, and each model's operators for that model's
//! own dtypes. So a model runs the code that its own firmware would have, and needs no build.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};
use object::{Object, ObjectSymbol};
use rushlight::kernels::chain::Kind;
use rushlight_compiler::compile::Tables;
use rushlight_compiler::selection::{Selection, loop_of};
use rushlight_compiler::sizes::DirectCall;

use super::Board;
use super::image::{Image, Role};
use super::reach::Reach;

/// The firmware's functions that every model needs.
const API: [&str; 3] = ["rushlight_input", "rushlight_inference", "rushlight_output"];

pub struct CompiledRunner {
    pub image: Image,
    addresses: HashMap<String, u32>,
    reach: Reach,
}

fn loop_symbol(kind: Kind) -> String {
    format!("loop {}", kind.name())
}

fn call_symbol(call: &DirectCall, dtypes: u32) -> String {
    format!("{} {} {dtypes:#x}", call.constructor(), call.name)
}

impl CompiledRunner {
    /// Builds the image for these models, which all have this `feature`, unless the cache has it.
    pub fn build(board: Board, models: &[&Tables], feature: Option<&'static str>) -> Result<Self> {
        let loops =
            Kind::ALL.iter().map(|&kind| (loop_symbol(kind), format!("Loop = {}", loop_of(kind))));
        let calls = models.iter().flat_map(|it| it.calls.iter().map(|call| (call, it.dtypes)));
        let calls = BTreeSet::from_iter(calls).into_iter().map(|(call, dtypes)| {
            let (how, name) = (call.constructor(), call.name);
            let value = format!("DirectCall::{how}(&ops::select::<{dtypes:#x}>({name:?}))");
            (call_symbol(call, dtypes), format!("DirectCall = {value}"))
        });
        let mut statics = String::from(
            "#![allow(unused)]\n\
             use rushlight::{compiled::DirectCall, kernels::chain::compiled::Loop, ops};\n",
        );
        for (number, (symbol, definition)) in loops.chain(calls).enumerate() {
            statics += &format!(
                "#[used]\n#[unsafe(export_name = {symbol:?})]\nstatic PART_{number}: {definition};\n"
            );
        }
        let role = Role::CompiledRunner { statics: &statics, feature };
        let image = Image::build(board, &Selection::default(), &role)?;

        let elf = image.elf()?;
        let named =
            elf.symbols().filter_map(|it| Some((it.name().ok()?.into(), it.address() as u32)));
        let (addresses, reach) = (named.collect(), Reach::new(&elf)?);
        Ok(Self { image, addresses, reach })
    }

    fn find(&self, symbols: impl Iterator<Item = String>) -> Result<Vec<u32>> {
        let address = |name: String| {
            self.addresses.get(&name).copied().with_context(|| format!("no {name} in the image"))
        };
        symbols.map(address).collect()
    }

    /// The addresses of the loops that a model's tables count, and those of the calls.
    pub fn parts(&self, model: &Tables) -> Result<[Vec<u32>; 2]> {
        let loops = self.find(model.loops.iter().copied().map(loop_symbol))?;
        Ok([loops, self.find(model.calls.iter().map(|call| call_symbol(call, model.dtypes)))?])
    }

    /// The bytes of flash that a model needs beside its tables.
    pub fn code_bytes(&self, model: &Tables) -> Result<usize> {
        let (parts, api) =
            (self.parts(model)?.concat(), self.find(API.map(String::from).into_iter())?);
        Ok(size_of_val(&*parts) + self.reach.bytes([parts, api].concat()))
    }
}
