//! Tells how much of an image some of its symbols need: what a linker would keep for them alone.
//!
//! The image is linked with `--emit-relocs`. Its flash is cut into pieces: each function and named
//! constant is one, and the bytes between those are cut wherever a relocation points into them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use object::read::elf::ElfFile32;
use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind,
};

pub struct Reach {
    /// The address at which each piece starts, and that at which the last ends.
    cuts: BTreeSet<u32>,
    /// The address that each relocation points to, by its own.
    pointers: BTreeSet<(u32, u32)>,
}

impl Reach {
    pub fn new(elf: &ElfFile32<'_, LittleEndian>) -> Result<Self> {
        let (mut cuts, mut pointers, mut stored) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        let is_xtensa = elf.architecture() == Architecture::Xtensa;
        let sections = elf.sections();
        for section in sections.filter(|it| it.name() == Ok(".text") || it.name() == Ok(".rodata"))
        {
            let (start, bytes) = (section.address() as u32, section.data()?);
            stored.push(start..start + bytes.len() as u32);
            cuts.extend([start, start + bytes.len() as u32]);
            for (at, relocation) in section.relocations() {
                let RelocationTarget::Symbol(index) = relocation.target() else { continue };
                let symbol = elf.symbol_by_index(index)?;
                // Only a whole word points to a section on Arm, or to anything on Xtensa. The linker
                // has added its offset to it.
                let is_word = is_xtensa
                    || symbol.kind() == SymbolKind::Section && relocation.has_implicit_addend();
                let target = match is_word {
                    true => {
                        let word = bytes.get((at as u32 - start) as usize..);
                        let word = word.and_then(<[u8]>::first_chunk);
                        u32::from_le_bytes(*word.context("a relocation lies outside its section")?)
                    }
                    false => (symbol.address() as i64 + relocation.addend()) as u32,
                };
                pointers.insert((at as u32, target));
            }
        }
        let is_stored = |at: &u32| stored.iter().any(|section| section.contains(at));
        pointers.retain(|(_, target)| is_stored(target));

        let extents = elf.symbols().filter(|symbol| symbol.size() > 0).map(|symbol| {
            // The address of a Thumb function is odd.
            let start = symbol.address() as u32 & !u32::from(symbol.kind() == SymbolKind::Text);
            (start, start + symbol.size() as u32)
        });
        let mut named = BTreeMap::from_iter(extents.filter(|(start, _)| is_stored(start)));
        if is_xtensa {
            // A function's literals lie between it and the one before, and no relocation leads there.
            let text = stored.first().context("the image has no code")?;
            let ends =
                Vec::from_iter(named.extract_if(text.clone(), |_, _| true).map(|(_, end)| end));
            named.extend([text.start].iter().chain(&ends).copied().zip(ends.iter().copied()));
        }
        let is_named = |at: u32| named.range(..=at).next_back().is_some_and(|(_, &end)| at < end);
        cuts.extend(named.iter().flat_map(|(&start, &end)| [start, end]));
        cuts.extend(pointers.iter().map(|&(_, target)| target).filter(|&at| !is_named(at)));
        Ok(Self { cuts, pointers })
    }

    /// The bytes of the pieces at these addresses, and of all that they refer to.
    pub fn bytes(&self, mut roots: Vec<u32>) -> usize {
        let (mut seen, mut bytes) = (BTreeSet::new(), 0);
        while let Some(at) = roots.pop() {
            let (start, end) =
                (self.cuts.range(..=at).next_back(), self.cuts.range(at + 1..).next());
            if let (Some(&start), Some(&end)) = (start, end)
                && seen.insert(start)
            {
                bytes += (end - start) as usize;
                roots.extend(self.pointers.range((start, 0)..(end, 0)).map(|&(_, target)| target));
            }
        }
        bytes
    }
}
