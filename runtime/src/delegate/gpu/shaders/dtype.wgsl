// Elements as they are stored: an int64 in two words, and any other zero-extended in one.

// PyTorch's numbers.
const U8: u32 = 0u;
const I8: u32 = 1u;
const I16: u32 = 2u;
const I32: u32 = 3u;
const I64: u32 = 4u;
const F16: u32 = 5u;
const F32: u32 = 6u;
const BOOL: u32 = 11u;
const BF16: u32 = 15u;
const U16: u32 = 27u;
const U32: u32 = 28u;
const ANY: u32 = 255u;

// An element's words; the second has no meaning unless it is an int64.
alias Stored = vec2<u32>;
// A 64-bit integer, low word first: the shaders do without the optional 64-bit types.
alias Long = vec2<u32>;

// A variant that serves `ONLY` one dtype has its conversions folded away.
fn known(dtype: u32) -> u32 {
    return select(ONLY, dtype, ONLY == ANY);
}

// Where the two words of element `index` lie. They are the same word for a narrow dtype.
fn words(index: u32, dtype: u32) -> vec2<u32> {
    return select(vec2(index), vec2(2u * index, 2u * index + 1u), known(dtype) == I64);
}

fn sign_extend(word: u32, bits: u32) -> Long {
    let low = bitcast<i32>(word << (32u - bits)) >> (32u - bits);
    return bitcast<vec2<u32>>(vec2(low, low >> 31u));
}

fn decode_integer(stored: Stored, dtype: u32) -> Long {
    switch known(dtype) {
        case I64: { return stored; }
        case I32: { return sign_extend(stored.x, 32u); }
        case I16: { return sign_extend(stored.x, 16u); }
        case I8: { return sign_extend(stored.x, 8u); }
        case BOOL: { return Long(min(stored.x, 1u), 0u); }
        default: { return Long(stored.x, 0u); }
    }
}

// A narrow result is in both words, so that storing both at `words` is right for every dtype.
fn encode_integer(value: Long, dtype: u32) -> Stored {
    switch known(dtype) {
        case I64: { return value; }
        case I16, U16: { return Stored(value.x & 0xffffu); }
        case I8, U8: { return Stored(value.x & 0xffu); }
        case BOOL: { return Stored(min(value.x | value.y, 1u)); }
        default: { return Stored(value.x); }
    }
}

fn negate_long(a: Long) -> Long {
    return Long(0u - a.x, ~a.y + u32(a.x == 0u));
}
