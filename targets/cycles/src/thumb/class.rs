//! The kinds of instruction that cores time differently.

/// The part of a Helium core that a vector instruction occupies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pipe {
    Memory,
    /// Multiplications, comparisons, and everything on floats.
    Multiply,
    Integer,
}

/// The instructions that some core times by a rule of their own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    /// A load or store of at most one word.
    Single,
    /// `ldrd`, `strd`, or a load or store of a 64-bit float register.
    Pair,
    /// A load or store of a list of registers.
    List {
        words: u32,
    },
    /// `b`, with or without a condition, and `bl`.
    Branch,
    /// `bx` and `blx`.
    IndirectBranch,
    /// `tbb` and `tbh`.
    TableBranch,
    /// The end of a hardware loop: `le` or `letp`.
    LoopEnd,
    /// `it`, which makes `count` instructions conditional.
    IfThen {
        count: u32,
    },
    Nop,
    Divide,
    /// `ubfx` and `sbfx`.
    Extract,
    /// `asrl`, `sqrshr` and their like.
    LongShift,
    /// `vadd` and `vsub`.
    FloatAdd,
    FloatMultiply,
    /// A scalar float multiplication with an addition.
    FloatAccumulate {
        is_fused: bool,
    },
    /// `vdiv` or `vsqrt`.
    FloatDivide,
    FloatConvert,
    /// A `vmov` to or from two core registers.
    FloatMovePair,
    /// `latency` is in cycles, from its start to that of an instruction which uses its result.
    Vector {
        pipe: Pipe,
        latency: u8,
    },
    /// A vector load or store with an address for each lane.
    Gather {
        lanes: u32,
    },
    Other,
}

impl Class {
    pub fn accesses_memory(self) -> bool {
        matches!(
            self,
            Self::Single
                | Self::Pair
                | Self::List { .. }
                | Self::TableBranch
                | Self::Vector { pipe: Pipe::Memory, .. }
                | Self::Gather { .. }
        )
    }
}
