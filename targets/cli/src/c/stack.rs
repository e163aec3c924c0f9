//! The code that the parts of an object file reach, and an upper bound of the stack that they need.
//!
//! Each function and each constant has a section of its own, and the relocations tell what it refers to.
//! Nothing in the runtime recurses.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use object::read::elf::ElfFile32;
use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags,
    RelocationTarget, SectionIndex, SectionKind, SymbolKind, elf,
};
use rushlight_compiler::compile::Engine;
use rushlight_compiler::sizes::Part;

use super::contents::{call_symbol, loop_symbol, operator_symbol};
use super::frames::{riscv_frame, thumb_frame};
use super::xtensa;

/// For the frames of the header's own functions.
const INLINE: usize = 96;
/// For `memcpy` and the compiler's helpers, which the firmware's own libraries bring.
const OUTSIDE: usize = 64;

#[derive(Default)]
struct Section {
    bytes: usize,
    frame: usize,
    /// The sections that it jumps to; `None` for a function that is outside the object.
    calls: Vec<Option<SectionIndex>>,
    /// Those whose address it holds, and which it or anything below it may so call.
    pointers: Vec<SectionIndex>,
}

pub struct Stack {
    sections: HashMap<SectionIndex, Section>,
    symbols: HashMap<String, SectionIndex>,
    known: HashMap<SectionIndex, usize>,
}

impl Stack {
    pub fn new(object: &[u8]) -> Result<Self> {
        let file = ElfFile32::<LittleEndian>::parse(object)?;
        let jumps: &[u32] = match file.architecture() {
            Architecture::Arm => &[
                elf::R_ARM_THM_PC22,
                elf::R_ARM_THM_JUMP24,
                elf::R_ARM_THM_JUMP19,
                elf::R_ARM_THM_PC11,
            ],
            Architecture::Xtensa => &[],
            _ => &[elf::R_RISCV_CALL, elf::R_RISCV_CALL_PLT, elf::R_RISCV_JAL],
        };
        // Arm marks where data starts among instructions with `$d`, and where it ends with `$t`.
        let (mut symbols, mut marks) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        let mut starts = HashMap::new();
        for symbol in file.symbols() {
            let (Ok(name), Some(section)) = (symbol.name(), symbol.section_index()) else {
                continue;
            };
            if name.starts_with("$t") {
                marks.entry(section).or_default().push((symbol.address() as usize, true));
            } else if name.starts_with("$d") {
                marks.entry(section).or_default().push((symbol.address() as usize, false));
            }
            if symbol.kind() == SymbolKind::Text {
                starts.insert(section, symbol.address() as usize);
            }
            symbols.insert(name.to_owned(), section);
        }
        let mut sections = HashMap::new();
        for section in file.sections() {
            let mut found = Section { bytes: section.size() as usize, ..Section::default() };
            let mut called = HashSet::new();
            if section.kind() == SectionKind::Text {
                let mut marks = marks.remove(&section.index()).unwrap_or_default();
                marks.sort_unstable();
                let code = section.data()?;
                found.frame = match file.architecture() {
                    Architecture::Arm => thumb_frame(code, &marks),
                    Architecture::Xtensa => {
                        let Some(&start) = starts.get(&section.index()) else { continue };
                        let function = xtensa::Function::read(code, start).with_context(|| {
                            format!(
                                "the frame of {} has no bound",
                                section.name().unwrap_or_default()
                            )
                        })?;
                        called = function.called;
                        function.frame
                    }
                    _ => riscv_frame(code),
                };
            }
            for (at, relocation) in section.relocations() {
                let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
                let target = file.symbol_by_index(symbol)?.section_index();
                match relocation.flags() {
                    RelocationFlags::Elf { r_type } if jumps.contains(&r_type) => {
                        found.calls.push(target)
                    }
                    _ if called.contains(&(at as usize)) => found.calls.push(target),
                    // Code that keeps a helper's address on its stack calls it from there.
                    _ if target.is_none() && file.architecture() == Architecture::Xtensa => {
                        found.calls.push(None)
                    }
                    _ => found.pointers.extend(target),
                }
            }
            sections.insert(section.index(), found);
        }
        Ok(Self { sections, symbols, known: HashMap::new() })
    }

    /// The most that a model's functions take.
    pub fn of_model(&mut self, engine: &Engine) -> Result<usize> {
        // The interpreter names the library's table of operators, so its depth includes theirs.
        let Some(tables) = engine.tables() else { return self.of_part(Part::Interpreter) };
        let (loops, mut callee) = (tables.loops.iter().copied().map(Part::Loop), 0);
        for part in loops.chain(tables.calls.iter().copied().map(Part::Call)) {
            callee = self.of_part(part)?.max(callee);
        }
        Ok(self.of_part(Part::Executor)? + callee)
    }

    /// The most that one part of the code takes.
    pub fn of_part(&mut self, part: Part) -> Result<usize> {
        let roots = self.roots(part)?;
        if matches!(part, Part::Executor | Part::Interpreter) {
            return Ok(INLINE + roots.into_iter().map(|it| self.depth(it)).max().unwrap_or(0));
        }
        // The functions of a constant may call each other, as an operator's slow path calls its kernel.
        let pointers = self.sections[&roots[0]].pointers.clone();
        Ok(pointers.into_iter().map(|section| self.depth(section)).sum())
    }

    /// The bytes of each section that a linker keeps for one part, by the section's number.
    pub fn reach(&self, part: Part) -> Result<HashMap<usize, usize>> {
        // Few models take their input by rows, so only the first function counts.
        let (mut next, mut reached) = (vec![self.roots(part)?[0]], HashMap::new());
        while let Some(index) = next.pop() {
            let Section { bytes, calls, pointers, .. } = &self.sections[&index];
            if reached.insert(index.0, *bytes).is_none() {
                next.extend(calls.iter().flatten().chain(pointers));
            }
        }
        Ok(reached)
    }

    /// The functions of a part that firmware calls, or else its one constant.
    fn roots(&self, part: Part) -> Result<Vec<SectionIndex>> {
        let symbols = match part {
            Part::Executor => vec!["rushlight_model_advance".into(), "rushlight_model_push".into()],
            Part::Interpreter => vec!["rushlight_interpreted_advance".into()],
            Part::Loop(kind) => vec![loop_symbol(kind)],
            Part::Call(call) => vec![call_symbol(&call)],
            Part::Operator(name) => vec![operator_symbol(name)],
        };
        symbols.iter().map(|symbol| self.section(symbol)).collect()
    }

    fn section(&self, symbol: &str) -> Result<SectionIndex> {
        self.symbols.get(symbol).copied().with_context(|| format!("the library lacks {symbol}"))
    }

    fn depth(&mut self, index: SectionIndex) -> usize {
        if let Some(&known) = self.known.get(&index) {
            return known;
        }
        // A jump table points back into its function.
        self.known.insert(index, 0);
        let Section { frame, calls, pointers, .. } = &self.sections[&index];
        let (frame, calls, pointers) = (*frame, calls.clone(), pointers.clone());
        let called = calls.into_iter().map(|it| it.map_or(OUTSIDE, |it| self.depth(it))).max();
        let pointed = pointers.into_iter().map(|it| self.depth(it)).max();
        let depth = frame + called.unwrap_or(0) + pointed.unwrap_or(0);
        self.known.insert(index, depth);
        depth
    }
}
