//! Makes a library's object from one that holds only code: it adds the models and the interpreter's
//! table, and drops what they do not use.
//!
//! Every function and every static has a section of its own, so this needs no linker.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};
use object::build::Id;
use object::build::elf::{Builder, Relocation, SectionData, SectionId, SymbolId};
use object::elf;
use rushlight::kernels::chain::Kind;

use super::contents::{Contents, KERNELS, OPERATOR_COUNT, OPERATORS};
use super::contents::{call_symbol, loop_symbol, operator_symbol};
use super::guard::Guard;

/// The bytes of a pointer on every board.
const POINTER: usize = 4;

/// Constant bytes that a library holds under a name.
pub struct Array {
    pub symbol: String,
    /// What follows `.rodata.` in the name of its section, which users' linker scripts know.
    pub section: String,
    pub bytes: Vec<u8>,
}

/// The part of `object` that `needed` names, with `arrays` beside it.
pub fn specialize(object: &[u8], needed: &Contents, arrays: &[Array]) -> Result<Vec<u8>> {
    let mut object = Editor::new(object)?;
    object.keep_kernels(&needed.kinds)?;
    object.gather_operators(needed)?;
    let mut roots = Vec::new();
    for Array { symbol, section, bytes } in arrays {
        roots.push(object.define(symbol, section, bytes.clone(), rushlight::limits::ALIGNMENT));
    }
    let (calls, loops) = (needed.calls.iter(), needed.loops.iter());
    for symbol in calls.map(call_symbol).chain(loops.map(|&kind| loop_symbol(kind))) {
        roots.push(object.section_of(&symbol)?);
    }
    object.drop_all_but(roots);
    let mut bytes = Vec::new();
    object.elf.write(&mut bytes)?;
    Ok(bytes)
}

/// `object` with the symbols of `guards`.
pub fn with_guards(object: &[u8], guards: &[Guard]) -> Result<Vec<u8>> {
    let mut elf = Builder::read32(object)?;
    for Guard { symbol, digest } in guards {
        let entry = elf.symbols.add();
        (entry.name, entry.st_shndx, entry.st_value) =
            (symbol.as_bytes().into(), elf::SHN_ABS, (*digest).into());
        entry.set_st_info(elf::STB_GLOBAL, elf::STT_NOTYPE);
    }
    let mut bytes = Vec::new();
    elf.write(&mut bytes)?;
    Ok(bytes)
}

/// Whether a section of this type, which is not loaded, must stay. All others only do harm:
///
/// - Debug information describes code that is dropped, and a debugger then misreads the firmware's own.
/// - With `.note.GNU-stack` in one object, the linker warns of each that lacks it, as newlib's do.
/// - Older linkers refuse the names of extensions in `.riscv.attributes`. The header checks the core.
fn is_for_the_linker(kind: u32, is_arm: bool) -> bool {
    matches!(kind, elf::SHT_SYMTAB | elf::SHT_STRTAB) || is_arm && kind == elf::SHT_ARM_ATTRIBUTES
}

struct Editor<'a> {
    elf: Builder<'a>,
    globals: HashMap<Vec<u8>, SymbolId>,
    /// The section of each section's relocations, by the latter's index.
    relocations: HashMap<usize, SectionId>,
}

impl<'a> Editor<'a> {
    fn new(object: &'a [u8]) -> Result<Self> {
        let mut elf = Builder::read32(object)?;
        // LLVM keeps the sections' names among the symbols', and the writer needs them apart.
        let names = elf.sections.add();
        (names.name, names.sh_type) = (".shstrtab".into(), elf::SHT_STRTAB);
        names.data = SectionData::SectionString;
        let globals = elf.symbols.iter().filter(|it| it.st_bind() != elf::STB_LOCAL);
        let globals = globals.map(|it| (it.name.to_vec(), it.id())).collect();
        let relocations =
            elf.sections.iter().filter_map(|it| Some((it.sh_info_section?.index(), it.id())));
        Ok(Self { relocations: relocations.collect(), globals, elf })
    }

    fn section_of(&self, symbol: &str) -> Result<SectionId> {
        let found =
            self.globals.get(symbol.as_bytes()).and_then(|&it| self.elf.symbols.get(it).section);
        found.with_context(|| format!("the library's object lacks {symbol}"))
    }

    fn bytes(&self, section: SectionId) -> &[u8] {
        if let SectionData::Data(bytes) = &self.elf.sections.get(section).data {
            bytes
        } else {
            &[]
        }
    }

    /// The pointers and calls in a section.
    fn references(&self, section: SectionId) -> &[Relocation] {
        match self.relocations.get(&section.index()).map(|&it| &self.elf.sections.get(it).data) {
            Some(SectionData::Relocation(relocations)) => relocations,
            _ => &[],
        }
    }

    /// Gives `symbol` these bytes, in a new section of read-only data.
    fn define(&mut self, symbol: &str, name: &str, bytes: Vec<u8>, alignment: usize) -> SectionId {
        let (size, section) = (bytes.len() as u64, self.elf.sections.add());
        section.name = format!(".rodata.{name}").into_bytes().into();
        (section.sh_type, section.sh_flags) = (elf::SHT_PROGBITS, elf::SHF_ALLOC.into());
        (section.sh_addralign, section.data) = (alignment as u64, SectionData::Data(bytes.into()));
        let section = section.id();
        let entry = match self.globals.get(symbol.as_bytes()) {
            Some(&declared) => self.elf.symbols.get_mut(declared),
            None => self.elf.symbols.add(),
        };
        (entry.name, entry.section, entry.st_size) =
            (Vec::from(symbol).into(), Some(section), size);
        entry.set_st_info(elf::STB_GLOBAL, elf::STT_OBJECT);
        section
    }

    /// Makes the interpreter's kernels null, but for those of these kinds. Each kind has one pointer.
    fn keep_kernels(&mut self, kinds: &BTreeSet<Kind>) -> Result<()> {
        let section = self.section_of(KERNELS)?;
        let is_kept = |offset: usize| kinds.contains(&Kind::ALL[offset / POINTER]);
        if let SectionData::Data(bytes) = &mut self.elf.sections.get_mut(section).data {
            let bytes = bytes.to_mut().iter_mut().enumerate();
            bytes.filter(|&(offset, _)| !is_kept(offset)).for_each(|(_, byte)| *byte = 0);
        }
        if let Some(&pointers) = self.relocations.get(&section.index())
            && let SectionData::Relocation(pointers) = &mut self.elf.sections.get_mut(pointers).data
        {
            pointers.retain(|pointer| is_kept(pointer.r_offset as usize));
        }
        Ok(())
    }

    /// Copies the operators into the interpreter's table.
    fn gather_operators(&mut self, needed: &Contents) -> Result<()> {
        let (mut bytes, mut pointers, mut template) = (Vec::new(), Vec::new(), None);
        for name in &needed.operators {
            let (operator, start) = (self.section_of(&operator_symbol(name))?, bytes.len() as u64);
            let moved = |it: &Relocation| Relocation { r_offset: start + it.r_offset, ..*it };
            pointers.extend(self.references(operator).iter().map(moved));
            bytes.extend(self.bytes(operator));
            template = self.relocations.get(&operator.index()).copied();
        }
        let count = (needed.operators.len() as u32).to_le_bytes();
        self.define(OPERATOR_COUNT, OPERATOR_COUNT, count.into(), POINTER);
        let table = self.define(OPERATORS, OPERATORS, bytes, POINTER);
        if let Some(template) = template {
            let section = self.elf.sections.copy(template);
            let kind = if section.sh_type == elf::SHT_RELA { "rela" } else { "rel" };
            section.name = format!(".{kind}.rodata.{OPERATORS}").into_bytes().into();
            (section.sh_info_section, section.data) =
                (Some(table), SectionData::Relocation(pointers));
            self.relocations.insert(table.index(), section.id());
        }
        Ok(())
    }

    /// Keeps what the API's functions and these `roots` reach.
    fn drop_all_but(&mut self, mut roots: Vec<SectionId>) {
        let globals = self.globals.values().map(|&it| self.elf.symbols.get(it));
        let is_api = |name: &[u8], kind| kind == elf::STT_FUNC && name.starts_with(b"rushlight_");
        roots.extend(
            globals.filter(|it| is_api(&it.name, it.st_type())).filter_map(|it| it.section),
        );
        let mut reached = HashMap::new();
        while let Some(section) = roots.pop() {
            if reached.insert(section.index(), section).is_none() {
                let symbols = self.references(section).iter().filter_map(|it| it.symbol);
                roots.extend(symbols.filter_map(|it| self.elf.symbols.get(it).section));
            }
        }
        let is_arm = self.elf.header.e_machine == elf::EM_ARM;
        // Nothing unwinds, so Arm's tables for that go too.
        for section in &mut self.elf.sections {
            section.delete = match section.sh_info_section {
                Some(relocated) => !reached.contains_key(&relocated.index()),
                None if section.is_alloc() => !reached.contains_key(&section.id().index()),
                None => !is_for_the_linker(section.sh_type, is_arm),
            };
        }
        let references = reached.values().flat_map(|&section| self.references(section));
        let used: HashSet<_> = references.filter_map(|it| Some(it.symbol?.index())).collect();
        for symbol in &mut self.elf.symbols {
            let is_outside = symbol.section.is_none() && symbol.st_shndx == elf::SHN_UNDEF;
            symbol.delete = is_outside && !used.contains(&symbol.id().index());
        }
        self.elf.delete_orphan_symbols();
    }
}
