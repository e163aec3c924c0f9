//! What firmware must hold to run some programs: their operators and dtypes, and an arena.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use rushlight::format::Instruction;
use rushlight::ops::Operator;
use rushlight::tensor::DTypes;
use rushlight::{Isa, Loader, MethodInfo, Program, ops};
use rushlight_kernels::chain::{Chain, Kind};

use crate::AlignedBytes;

/// The operators and dtypes that some programs use.
#[derive(Default)]
pub struct Selection {
    operators: BTreeSet<String>,
    dtypes: u32,
    full: bool,
    planned_scratch: bool,
    /// The kernels of its chains.
    kinds: BTreeSet<Kind>,
}

impl Selection {
    /// What `program` uses.
    pub fn of(program: &Program<'_>) -> Self {
        let mut selection = Self::default();
        selection.add(program);
        selection
    }

    /// All that any program could use.
    pub fn everything() -> Self {
        let operators = ops::all().iter().map(|operator| operator.name().to_owned()).collect();
        let (dtypes, kinds) = (DTypes::ALL.bits(), Kind::ALL.iter().copied().collect());
        Self { operators, dtypes, full: true, planned_scratch: true, kinds }
    }

    /// Adds what `program` uses.
    pub fn add(&mut self, program: &Program<'_>) {
        let needs = Loader::new(*program, ops::all()).requirements(Isa::Portable);
        self.full |= !needs.is_ok_and(|needs| needs.is_plain());
        for method in program.methods() {
            self.operators.extend(method.operators().map(|name| name.to_string()));
            self.planned_scratch |= planned_scratch(&method).next().is_some()
                || self.operators.contains(ops::chain::NAME);
            let chains = (0..method.instruction_count())
                .filter_map(|index| chain_at(program, &method, index));
            self.kinds.extend(chains.flat_map(|chain| chain.kinds()));
        }
        self.dtypes |= dtypes_of(program);
    }

    /// Leaves out the operators that the firmware brings itself.
    pub(crate) fn without(mut self, custom: &[Operator]) -> Self {
        self.operators.retain(|name| custom.iter().all(|operator| operator.name() != name));
        self
    }

    /// The operators' names.
    pub fn operators(&self) -> &BTreeSet<String> {
        &self.operators
    }

    /// The kernels of its chains.
    pub fn kinds(&self) -> &BTreeSet<Kind> {
        &self.kinds
    }

    /// A mask of the dtypes.
    pub fn dtypes(&self) -> u32 {
        self.dtypes
    }

    /// The feature that the runtime needs, if any. `full` includes the other.
    pub fn feature(&self) -> Option<&'static str> {
        self.full.then_some("full").or(self.planned_scratch.then_some("planned-scratch"))
    }

    /// Rust source for the constants `DTYPES` and `OPERATORS`. Names are escaped literals.
    pub fn to_source(&self) -> String {
        let entry = |name: &String| match name == ops::chain::NAME {
            true => format!(
                "    ::rushlight::ops::chain::with_kernels(const {{ &{} }}),\n",
                kernel_set(&self.kinds)
            ),
            false => format!(
                "    const {{ ::rushlight::ops::select::<{{ DTYPES.bits() }}>({name:?}) }},\n"
            ),
        };
        let entries: String = self.operators.iter().map(entry).collect();
        format!(
            "/// The dtypes that the operators have code for.\n\
             pub const DTYPES: ::rushlight::tensor::DTypes = \
             ::rushlight::tensor::DTypes::from_bits({:#x});\n\
             /// The operator table.\n\
             pub const OPERATORS: &[::rushlight::ops::Operator] = &[\n{entries}];\n",
            self.dtypes
        )
    }
}

/// Rust source for a `Kind`.
fn kind_path(kind: Kind) -> String {
    format!("::rushlight::kernels::chain::Kind::{kind:?}")
}

/// Likewise for the `KernelSet` of these kinds.
pub fn kernel_set(kinds: &BTreeSet<Kind>) -> String {
    let paths = Vec::from_iter(kinds.iter().copied().map(kind_path));
    format!("::rushlight::kernels::chain::KernelSet::of(&[{}])", paths.join(", "))
}

/// Likewise for the `Loop` that a compiled model links.
pub fn loop_of(kind: Kind) -> String {
    format!(
        "::rushlight::kernels::chain::compiled::Loop::of::<{{ {} as usize }}>()",
        kind_path(kind)
    )
}

/// A mask of the dtypes that a program's operators need code for. No kernel looks at that of its scratch.
pub(crate) fn dtypes_of(program: &Program<'_>) -> u32 {
    let of_method = |method: MethodInfo<'_>| {
        let scratch = BTreeSet::from_iter(planned_scratch(&method));
        let values = (0..method.values().count()).filter(|index| !scratch.contains(index));
        let tensors = values.filter_map(|index| method.tensor(index).ok());
        tensors.fold(0, |all, tensor| all | DTypes::of(&[tensor.info.dtype()]).bits())
    };
    program.methods().map(of_method).fold(0, |all, own| all | own)
}

/// Whether a program has neither control flow nor shapes that change, and so can be compiled.
pub(crate) fn is_static(program: &Program<'_>) -> bool {
    program.methods().all(|method| {
        let is_straight = |index| {
            matches!(
                method.instruction(index),
                Ok(Instruction::Kernel { .. } | Instruction::Free { .. })
            )
        };
        let is_dynamic = |index| method.tensor(index).is_ok_and(|tensor| tensor.dynamic);
        (0..method.instruction_count()).all(is_straight)
            && !(0..method.values().count()).any(is_dynamic)
    })
}

/// The number of `forward`, or else of the first method.
pub(crate) fn main_method(program: &Program<'_>) -> usize {
    program.methods().position(|method| method.name() == "forward").unwrap_or(0)
}

/// The chain that instruction `index` calls, if it calls one.
pub fn chain_at<'a>(
    program: &Program<'a>,
    method: &MethodInfo<'a>,
    index: u32,
) -> Option<Chain<'a>> {
    match method.instruction(index).ok()? {
        Instruction::Kernel { operator, args }
            if method.operator(operator).ok()?.is(ops::chain::NAME) =>
        {
            ops::chain::read(program, method, args).ok()
        }
        _ => None,
    }
}

/// The tensors that stand for the scratch of calls.
pub(crate) fn planned_scratch(method: &MethodInfo<'_>) -> impl Iterator<Item = u32> {
    (0..method.instruction_count()).filter_map(|index| match method.instruction(index) {
        Ok(Instruction::Kernel { args, .. }) => method.split_scratch(args).1,
        _ => None,
    })
}

/// The operators of `method` that the runtime lacks.
pub fn missing_operators(method: &MethodInfo<'_>) -> BTreeSet<String> {
    static BUILT_IN: LazyLock<BTreeSet<&str>> =
        LazyLock::new(|| ops::all().iter().map(|operator| operator.name()).collect());
    let names = method.operators().map(|name| name.to_string());
    names.filter(|name| !BUILT_IN.contains(&**name)).collect()
}

/// The bytes of arena that `program` needs, or in words all that keeps it from loading.
pub fn arena_size(program: &Program<'_>, isa: Isa) -> Result<usize, String> {
    arena_size_with(program, &[], isa)
}

/// As [`arena_size`], with operators of the caller's own.
pub(crate) fn arena_size_with(
    program: &Program<'_>,
    custom: &[Operator],
    isa: Isa,
) -> Result<usize, String> {
    let backends = program.methods().flat_map(|method| method.backends());
    let backends = backends.map(|name| name.escape_debug().to_string()).collect();
    let operators = program.methods().flat_map(|method| missing_operators(&method));
    let operators = operators.filter(|name| custom.iter().all(|it| it.name() != name)).collect();
    let lacks: [(_, BTreeSet<String>); 2] = [
        ("the program was lowered to a backend that is not available", backends),
        ("operators are missing", operators),
    ];
    let causes = lacks.into_iter().filter(|(_, names)| !names.is_empty());
    let causes =
        causes.map(|(cause, names)| format!("{cause}: {}", Vec::from_iter(names).join(", ")));
    if let Some(all) = causes.reduce(|first, second| format!("{first}; {second}")) {
        return Err(all);
    }
    let needs = Loader::new(*program, ops::all()).custom_operators(custom).requirements(isa);
    needs.map(|needs| needs.total()).map_err(|error| error.describe(program).to_string())
}

/// The most RAM that [`rehearse`] takes. No board has as much.
const REHEARSAL_BYTES: usize = 1 << 28;

/// Fails, in words, if the fixed shapes and arguments of a call rule it out, which a device would
/// find only when it runs the call. A program that cannot be loaded here passes.
pub fn rehearse(program: &Program<'_>, custom: &[Operator]) -> Result<(), String> {
    let loader = Loader::new(*program, ops::all()).custom_operators(custom);
    let size = loader.requirements(Isa::NATIVE).map_or(0, |needs| needs.total());
    let mut arena = AlignedBytes::zeroed(if size <= REHEARSAL_BYTES { size } else { 0 });
    let Ok(mut instance) = loader.load(&mut arena) else { return Ok(()) };
    for method in program.methods() {
        let Ok(mut method) = instance.method(method.name()) else { continue };
        method.rehearse().map_err(|error| error.describe(program).to_string())?;
    }
    Ok(())
}
