//! The flags that say how a model is compiled.

use anyhow::{Error, Result};
use clap::Args;
use rushlight::Isa;
use rushlight_compiler::AlignedBytes;
use rushlight_compiler::compile::{Compiler, Engine, Prepared};

use crate::model::Model;
use crate::output::printable;
use crate::size::parse_size;

#[derive(Args, Clone, Copy, Default)]
pub struct Compiling {
    /// Have the compiled model take its first input by rows, so that it is never whole in RAM
    #[arg(long)]
    pub by_rows: bool,
    /// Compile the fastest plan within so many bytes of RAM, stack included [default: as `optimize` chooses]
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    pub ram: Option<usize>,
}

impl Compiling {
    /// The optimized program and what runs it. It prints the compiler's warnings.
    pub fn compile(self, model: &Model, isa: Isa, name: &str) -> Result<(AlignedBytes, Engine)> {
        self.compile_with(model.compiler(isa), model, name)
    }

    /// Likewise with a `compiler` that has further settings.
    pub fn compile_with(
        self,
        compiler: Compiler<'_>,
        model: &Model,
        name: &str,
    ) -> Result<(AlignedBytes, Engine)> {
        let compiler = Compiler { ram: self.ram, by_rows: self.by_rows, ..compiler };
        let Prepared { program, engine, warnings } =
            compiler.compile(&model.program_bytes().into()).map_err(Error::msg)?;
        warnings.iter().for_each(|warning| eprintln!("{} {warning}", printable(name)));
        Ok((program, engine))
    }
}
