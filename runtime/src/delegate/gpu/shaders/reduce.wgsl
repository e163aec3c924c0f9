// One level of a reduction's tree: each row of `len` elements becomes `parts` partial results. A team
// folds a part, and its members take turns along it, four loads at a time.
//
// A partial result is a value and up to three words of companions, each in a plane of its own. The
// variant gives `SELECTS` and `HAS_COMPANIONS`; the type `Partial` and a `NEUTRAL` one; and `of_elements`,
// `combine`, `finish`, `partial_at` and `put_partial`.

struct Parameters {
    // The kept axes, then the reduced ones.
    axes: Axes,
    teams: Teams,
    kept_rank: u32,
    rank: u32,
    rows: u32,
    len: u32,
    // Elements in a part, and parts in a row.
    part: u32,
    parts: u32,
    offset: u32,
    dtype: u32,
    result_dtype: u32,
    // Whether the elements are an earlier level's values, and come with companions.
    reads_companions: u32,
    // The bits of a float that the results are divided by.
    divisor: u32,
}

@group(0) @binding(1) var<storage> elements: array<u32>;
@group(0) @binding(2) var<storage> companions: array<u32>;
@group(0) @binding(5) var<storage, read_write> results: array<u32>;
@group(0) @binding(6) var<storage, read_write> result_companions: array<u32>;

// What a member reads in four turns. An element past the end of its part is the last one again.
struct Turns {
    elements: array<Number, 4>,
    positions: vec4<u32>,
    inside: vec4<bool>,
}

// As `locate` over the reduced axes, for four positions in one layout.
fn offsets_of(given: vec4<u32>) -> vec4<u32> {
    var rest = given;
    var offsets = vec4(0u);
    for (var axis = p.rank - 1u; axis > p.kept_rank; axis--) {
        let outer = rest / p.axes[axis].size;
        offsets += (rest - outer * p.axes[axis].size) * p.axes[axis].strides.x;
        rest = outer;
    }
    return offsets + rest * p.axes[p.kept_rank].strides.x;
}

fn stored_at(offset: u32) -> Stored {
    let at = words(offset, p.dtype);
    return Stored(elements[at.x], elements[at.y]);
}

fn element_at(offset: u32) -> Number {
    return decode(stored_at(offset), p.dtype);
}

fn put_result(index: u32, value: Number) {
    let at = words(index, p.result_dtype);
    let stored = encode(value, p.result_dtype);
    results[at.x] = stored.x;
    results[at.y] = stored.y;
}

// To take the last one again changes nothing where one is selected.
fn earlier_partial(offset: u32, is_inside: bool) -> Partial {
    if SELECTS || is_inside {
        return partial_at(offset);
    }
    return NEUTRAL;
}

// Folds a member's four turns from position `first` on, as far as they lie before `end`. The row is
// at `start`, and `origin` is its first element.
fn fold_turns(start: u32, first: u32, end: u32, origin: Number) -> Partial {
    let wanted = first + (vec4(0u, 1u, 2u, 3u) << vec4(p.teams.levels));
    let inside = wanted < vec4(end);
    let positions = min(wanted, vec4(end - 1u));
    let at = start + offsets_of(positions);
    if HAS_COMPANIONS && p.reads_companions != 0u {
        return combine(
            combine(earlier_partial(at.x, inside.x), earlier_partial(at.y, inside.y)),
            combine(earlier_partial(at.z, inside.z), earlier_partial(at.w, inside.w)),
        );
    }
    // Decoding branches, so all four loads come before it.
    let a = stored_at(at.x);
    let b = stored_at(at.y);
    let c = stored_at(at.z);
    let d = stored_at(at.w);
    let four = array(decode(a, p.dtype), decode(b, p.dtype), decode(c, p.dtype), decode(d, p.dtype));
    return of_elements(Turns(four, positions, inside), origin);
}

@compute @workgroup_size(GROUP)
fn reduce(thread: Thread) {
    let groups_of_part = (p.rows + teams_in_group() - 1u) / teams_in_group();
    let part = group_index(thread) / groups_of_part;
    if part >= p.parts {
        return;
    }
    let seat = seat_of(thread.lane);
    let wanted_row = group_index(thread) % groups_of_part * teams_in_group() + seat.x;
    let row = min(wanted_row, p.rows - 1u);
    let start = p.offset + locate(row, 0u, p.kept_rank).x;
    let origin = element_at(start);
    let end = min((part + 1u) * p.part, p.len);

    var partial = NEUTRAL;
    for (var turn = part * p.part; turn < end; turn += 4u * team_size()) {
        let next = fold_turns(start, turn + seat.y, end, origin);
        // No value is neutral to a selection.
        if SELECTS && turn == part * p.part {
            partial = next;
        }
        partial = combine(partial, next);
    }
    partial = join(partial, thread.lane);
    if seat.y == 0u && wanted_row < p.rows {
        if p.parts == 1u {
            partial = finish(partial);
        }
        let index = select(row * p.parts + part, part * p.rows + row, p.teams.interleaved != 0u);
        put_partial(index, partial);
    }
}
