// One level of a reduction's tree: each row of `len` elements becomes `parts` partial results. A team
// folds a part, and its members take turns along it, four loads at a time.
//
// The variant gives `NEUTRAL`, `SELECTS`, `combine`, `centre_of`, `term` and `finish`.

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
    // Whether an earlier level has left `positions`.
    has_positions: u32,
    // The bits of a float that the results are divided by.
    divisor: u32,
}

@group(0) @binding(1) var<storage> elements: array<u32>;
@group(0) @binding(2) var<storage> positions: array<u32>;
// A float for each row, from which some variants take each element's distance.
@group(0) @binding(3) var<storage> centres: array<u32>;
@group(0) @binding(5) var<storage, read_write> results: array<u32>;
@group(0) @binding(6) var<storage, read_write> result_positions: array<u32>;

struct Partial {
    value: Number,
    // Where in its row the value was found.
    position: u32,
}

// `b` if it is the better, where NaN is best and the earlier of two equals wins.
fn choose(a: Partial, b: Partial, is_better: bool) -> Partial {
    let tied = equal(a.value, b.value) || (is_nan(a.value) && is_nan(b.value));
    let takes_b = select(is_better || is_nan(b.value), b.position < a.position, tied);
    return Partial(select(a.value, b.value, takes_b), select(a.position, b.position, takes_b));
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

// An element past the end is the last one again, which changes nothing where one is selected.
fn partial_of(stored: Stored, position: u32, centre: Number, is_inside: bool) -> Partial {
    return Partial(select(NEUTRAL, term(decode(stored, p.dtype), centre), SELECTS || is_inside), position);
}

// Folds a member's four turns from position `first` on, as far as they lie before `end`.
fn fold_turns(start: u32, first: u32, end: u32, centre: Number) -> Partial {
    let wanted = first + (vec4(0u, 1u, 2u, 3u) << vec4(p.teams.levels));
    let inside = wanted < vec4(end);
    var at = min(wanted, vec4(end - 1u));
    let offsets = start + offsets_of(at);
    let a = stored_at(offsets.x);
    let b = stored_at(offsets.y);
    let c = stored_at(offsets.z);
    let d = stored_at(offsets.w);
    if SELECTS && p.has_positions != 0u {
        at = vec4(positions[offsets.x], positions[offsets.y], positions[offsets.z], positions[offsets.w]);
    }
    return combine(
        combine(partial_of(a, at.x, centre, inside.x), partial_of(b, at.y, centre, inside.y)),
        combine(partial_of(c, at.z, centre, inside.z), partial_of(d, at.w, centre, inside.w)),
    );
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
    let centre = centre_of(row);
    let end = min((part + 1u) * p.part, p.len);

    var partial = Partial(NEUTRAL, 0u);
    for (var turn = part * p.part; turn < end; turn += 4u * team_size()) {
        let next = fold_turns(start, turn + seat.y, end, centre);
        // No value is neutral to a selection.
        if SELECTS && turn == part * p.part {
            partial = next;
        }
        partial = combine(partial, next);
    }
    partial = join(partial, thread.lane);
    if seat.y == 0u && wanted_row < p.rows {
        let index = select(row * p.parts + part, part * p.rows + row, p.teams.interleaved != 0u);
        let at = words(index, p.result_dtype);
        let stored = encode(finish(partial.value), p.result_dtype);
        results[at.x] = stored.x;
        results[at.y] = stored.y;
        if SELECTS {
            result_positions[index] = partial.position;
        }
    }
}
