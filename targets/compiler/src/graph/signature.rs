//! What operators do to their arguments, from the runtime's one declaration of each.

use std::collections::HashMap;

use rushlight::ops::{self, Kind, Operator, Overlap};

use crate::ir::Call;

/// What an operator does to an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Read,
    Write,
    /// It reads the argument and changes it.
    Update,
    /// CMSIS-NN writes it, and the kernels here do without.
    Scratch,
}

#[derive(Clone, Copy)]
pub struct Signature {
    operator: Operator,
    /// Whether the operator is a built-in one whose results depend on its arguments alone.
    pub is_pure: bool,
}

/// The signature of each operator that a program may call.
pub struct Signatures(HashMap<&'static str, Signature>);

impl Signatures {
    pub fn new(custom: &[Operator]) -> Self {
        const RANDOM: [&str; 3] = ["aten::rand.out", "aten::randn.out", "aten::native_dropout.out"];
        let built_in =
            ops::all().iter().map(|operator| (operator, !RANDOM.contains(&operator.name())));
        let all = built_in.chain(custom.iter().rev().map(|operator| (operator, false)));
        Self(
            all.map(|(&operator, is_pure)| (operator.name(), Signature { operator, is_pure }))
                .collect(),
        )
    }

    /// The signature for a call that the runtime has verified, or that a pass has made.
    pub fn of(&self, call: &Call) -> Signature {
        self.0[call.operator.as_str()]
    }
}

impl Signature {
    /// Whether a file's calls end with the return value.
    pub fn repeats_result(&self) -> bool {
        self.operator.repeats_result()
    }

    /// Whether it is a built-in operator that may need scratch, and whose calls can name some.
    pub fn takes_scratch(&self) -> bool {
        self.is_pure && self.operator.has_scratch() && self.repeats_result()
    }

    /// Whether the first result may have the bytes of an operand that is laid out as it is.
    pub fn runs_in_place(&self) -> bool {
        self.operator.overlap() == Overlap::SameElements
    }

    /// The role of each argument in a call that has `count`, which may leave out the last ones
    /// before its outputs. Only a tensor among those is really [scratch](Role::Scratch).
    pub fn roles(&self, count: usize) -> Vec<Role> {
        let kinds = self.operator.kinds();
        let outputs = kinds.iter().position(|kind| kind.is_output()).unwrap_or(kinds.len());
        let unused =
            kinds[..outputs].iter().rev().take_while(|&&kind| kind.may_be_absent()).count();
        let role = |kind: &Kind| match kind {
            Kind::InOut => Role::Update,
            _ if kind.is_output() => Role::Write,
            _ => Role::Read,
        };
        let mut roles: Vec<Role> = kinds.iter().map(role).collect();
        if self.operator.name().starts_with("cortex_m::") {
            roles[outputs - unused..outputs].fill(Role::Scratch);
        }
        roles.drain(outputs - kinds.len().saturating_sub(count).min(unused)..outputs);
        roles
    }
}
