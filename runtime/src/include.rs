//! The firmware's half of a program that a build script embeds.

/// Declares the module that `rushlight_compiler::Embed` wrote from `build.rs` under this name.
///
/// | Item | What it is |
/// |---|---|
/// | `program()` | Parses `BYTES`, with `DATA` if there is any |
/// | `BYTES`, `DATA` | The `.pte` file and its `.ptd` file or nothing, aligned |
/// | `OPERATORS` | The operators that it calls, with code for its `DTYPES` only |
/// | `Arena`, `ARENA_SIZE` | An [`Arena`](crate::Arena) of exactly the size that it needs on this target |
/// | `INPUT0_SCALE`, `OUTPUT0_ZERO_POINT` and so on | The quantization of its inputs and outputs, where the file tells |
///
/// ```ignore
/// rushlight::include_program!(kws);
/// static ARENA: ConstStaticCell<kws::Arena> = ConstStaticCell::new(kws::Arena::new());
///
/// let mut model = Instance::new(kws::program()?, kws::OPERATORS, ARENA.take())?;
/// ```
#[macro_export]
macro_rules! include_program {
    ($visibility:vis $name:ident) => {
        /// A program, its operators and the type of its arena.
        #[allow(dead_code)]
        $visibility mod $name {
            include!(concat!(env!("OUT_DIR"), "/rushlight/", stringify!($name), ".rs"));
        }
    };
}
