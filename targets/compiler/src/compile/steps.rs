//! A chain's steps at their new addresses, and the proof that they need no checks as they run.

use rushlight::Isa;
use rushlight::compiled::tables::Span;
use rushlight_kernels::chain::{
    Banks, Chain, Entry, Header, KernelSet, Kind, MoveRecord, OFFSET_BITS, StepRecord,
};

use crate::AlignedBytes;

static KERNELS: KernelSet = KernelSet::of(Kind::ALL);

/// So many bytes at an address of a chain.
pub fn span(address: u32, len: usize) -> Span {
    Span { bank: address >> OFFSET_BITS, offset: address % (1 << OFFSET_BITS), len: len as u32 }
}

/// The address of a span's first byte, as a chain has it.
pub fn address(span: Span) -> u32 {
    span.bank << OFFSET_BITS | span.offset
}

/// Every run of bytes that a checked chain reads or writes.
pub fn extents<'a>(chain: &Chain<'a>) -> impl Iterator<Item = Span> + use<'a> {
    chain.entries(0).flat_map(|entry| match entry {
        Entry::Move(it) => vec![span(it.from, it.len.into()), span(it.to, it.len.into())],
        Entry::Step(step, layer) => {
            let written = layer.written_bytes(step);
            let own = [(step.output, written), (step.extra, 4 * usize::from(step.scratch_words))];
            own.into_iter().chain(layer.read(step)).map(|(at, len)| span(at, len)).collect()
        }
    })
}

/// An entry of a schedule.
#[derive(Clone, Copy)]
pub enum Moved {
    Move(MoveRecord),
    Step(StepRecord),
}

/// The entry with each address where `place` puts the byte that it names. One beyond the banks of these `sizes`
/// can only be that of no bytes, and becomes 0.
pub fn relocate(entry: Entry<'_>, sizes: &[usize], place: impl Fn(Span) -> Span) -> Moved {
    let is_inside =
        |it: &Span| sizes.get(it.bank as usize).is_some_and(|&size| size > it.offset as usize);
    let at = |old| Some(place(span(old, 1))).filter(is_inside).map_or(0, address);
    match entry {
        Entry::Move(&it) => Moved::Move(MoveRecord { from: at(it.from), to: at(it.to), ..it }),
        Entry::Step(&it, _) => Moved::Step(StepRecord {
            input: at(it.input),
            output: at(it.output),
            extra: at(it.extra),
            ..it
        }),
    }
}

/// Fails unless `entries`, with the layers of `chain`, pass the check for `isa` in banks of these
/// `sizes`, and run here. No error depends on the elements, so they run anywhere.
pub fn prove(
    chain: &Chain<'_>,
    entries: &[Moved],
    sizes: &[usize],
    isa: Isa,
) -> Result<(), String> {
    let header: &[Header] = &[*chain.header()];
    let mut table: Vec<i32> =
        [bytemuck::cast_slice(header), bytemuck::cast_slice(chain.layers())].concat();
    for entry in entries {
        table.extend(bytemuck::cast_slice::<u8, i32>(match entry {
            Moved::Move(record) => bytemuck::bytes_of(record),
            Moved::Step(record) => bytemuck::bytes_of(record),
        }));
    }
    let fault = |error| format!("a chain is faulty: {error}");
    let chain = Chain::new(&table, chain.all_constants()).map_err(fault)?;
    let spare = |isa| {
        let mut banks = Banks::default();
        sizes.iter().for_each(|&size| banks.push_size(size));
        chain.check(&KERNELS, &mut banks, isa).map_err(fault)
    };
    if spare(isa)? > 0 {
        return Err("a chain has too little scratch for this core: optimize it again".into());
    }
    let mut spare = vec![0; spare(Isa::NATIVE)?.div_ceil(4)];
    let mut memory: Vec<_> = sizes.iter().map(|&size| AlignedBytes::zeroed(size)).collect();
    let mut banks = Banks::default();
    memory.iter_mut().for_each(|bank| banks.push(bank));
    chain.run(0, usize::MAX, &KERNELS, &mut banks, &mut spare).map(drop).map_err(fault)
}
