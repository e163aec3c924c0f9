//! Mends the rectified scales of files that version 0.2.0 optimized.
//!
//! Where [`RectifiedScale::fit`] chooses a neighbouring multiplier, that version stored the neighbour's
//! addend and bias beside the layer's own multiplier. Some outputs of the channel are then a step off.

use rushlight::Program;
use rushlight_kernels::chain::{Chain, Kind, LayerRecord};
use rushlight_kernels::kernel::blocked::{BlockHead, RectifiedScale};
use rushlight_kernels::quantized::Requantization;

use crate::AlignedBytes;
use crate::budget::Budget;
use crate::selection::chain_at;

/// The steps of a budget that checking one block's scales takes.
const STEPS_A_BLOCK: usize = 4 * 256;

/// A copy of `file`, which holds `program`, with the right multipliers; or `None` if all are right.
pub fn repair_scales(file: &AlignedBytes, program: &Program<'_>) -> Option<AlignedBytes> {
    let (budget, mut repaired) = (Budget::for_file(4 * file.len()), None);
    let chains = program.methods().flat_map(|method| {
        (0..method.instruction_count()).filter_map(move |at| chain_at(program, &method, at))
    });
    for chain in chains {
        // Layers can share their heads, so a file can name far more of them than it holds.
        let is_affordable = |steps: usize| budget.spend(steps as u64).is_some();
        for layer in chain.layers().iter().take_while(|_| is_affordable(1)) {
            let heads = rectified_heads(&chain, layer).unwrap_or_default();
            for head in heads.iter().take_while(|_| is_affordable(STEPS_A_BLOCK)) {
                let right = with_right_multipliers(head, layer.output[0]);
                if right != *head {
                    let start = std::ptr::from_ref(head).addr() - file.as_ptr().addr();
                    repaired.get_or_insert_with(|| file.clone())[start..][..size_of::<BlockHead>()]
                        .copy_from_slice(bytemuck::bytes_of(&right));
                }
            }
        }
    }
    repaired
}

fn rectified_heads<'a>(chain: &Chain<'a>, layer: &'a LayerRecord) -> Option<&'a [BlockHead]> {
    (layer.kind == Kind::RectifiedConvolution as u8).then_some(())?;
    let mut constants = chain.constants(layer);
    Some(constants.blocks(&layer.shape(layer.window().ok()?)).ok()?.heads)
}

fn with_right_multipliers(head: &BlockHead, zero_point: i8) -> BlockHead {
    let channels: [_; BlockHead::CHANNELS] = std::array::from_fn(|lane| head.channel(lane));
    let mend = |stored @ [multiplier, addend]: [i32; 2]| {
        if RectifiedScale::unfit(multiplier, addend, zero_point).is_some() {
            return stored;
        }
        let meant = Requantization { multiplier, shift: !(addend & 0xff) };
        let form = RectifiedScale::fit(meant, zero_point).filter(|form| form.addend == addend);
        form.map_or(stored, |form| [form.multiplier, addend])
    };
    BlockHead::new(channels.map(|(bias, _)| bias), channels.map(|(_, scale)| mend(scale)))
}
