//! What keeps ExecuTorch's own runtime from running a program, whatever its memory plan.

use rushlight::Program;
use rushlight::format::Instruction;

use crate::Error;

/// Fails on the first call that has a `rushlight::` operator or planned scratch.
pub fn check_portable(program: &Program<'_>) -> Result<(), Error> {
    for method in program.methods() {
        for index in 0..method.instruction_count() {
            let Ok(Instruction::Kernel { operator, args }) = method.instruction(index) else {
                continue;
            };
            let operator = method.operator(operator).map_err(rushlight::Error::from)?.to_string();
            if operator.starts_with("rushlight::") || method.split_scratch(args).1.is_some() {
                return Err(Error::NotPortable { operator });
            }
        }
    }
    Ok(())
}
