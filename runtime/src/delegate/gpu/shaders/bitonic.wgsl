// Sorts short rows, or finds their first elements in sorted order, with a bitonic network in workgroup
// memory. A long row is cut into parts, each of which gives its own first elements. Each part is padded to a
// power of two, and a group takes as many as fill its slots. Ties go by column, so the order is stable.

struct Parameters {
    encoding: Encoding,
    rows: u32,
    len: u32,
    // The parts in a row, and the logarithm of a padded part's length.
    parts: u32,
    levels: u32,
    // The elements that a part gives, and their logarithm, rounded up.
    kept: u32,
    kept_levels: u32,
    // What all of a row's parts give.
    result_len: u32,
    // Whether the elements come from an earlier dispatch, which has left their columns in `origins`.
    has_origins: u32,
    wants_order: u32,
}

@group(0) @binding(2) var<storage> origins: array<u32>;
@group(0) @binding(6) var<storage, read_write> order: array<u32>;

const SLOTS: u32 = 4u * GROUP;

var<workgroup> keys: array<Key, SLOTS>;
var<workgroup> columns: array<u32, SLOTS>;

// Leaves the lesser of two slots in the first.
fn compare(first: u32, second: u32) {
    let a = keys[first];
    let b = keys[second];
    let pair = vec2(columns[first], columns[second]);
    if is_below(b, a) || (all(a == b) && pair.y < pair.x) {
        keys[first] = b;
        keys[second] = a;
        columns[first] = pair.y;
        columns[second] = pair.x;
    }
}

// The row and the column that a slot stands for.
fn place_of(thread: Thread, slot: u32) -> vec2<u32> {
    let place = group_index(thread) * SLOTS + slot;
    let part = place >> p.levels;
    return vec2(part / p.parts, ((part % p.parts) << p.levels) + extractBits(place, 0u, p.levels));
}

fn exists(place: vec2<u32>) -> bool {
    return place.x < p.rows && place.y < p.len;
}

// The first slot of a pair, where the two of each pair lie `distance` apart.
fn first_of(pair: u32, distance: u32) -> u32 {
    return 2u * pair - (pair & (distance - 1u));
}

// The slot of an element that is still kept, where a run of those starts at every `spacing` slots.
fn kept_slot(element: u32, spacing: u32) -> u32 {
    return (element >> p.kept_levels) * spacing + extractBits(element, 0u, p.kept_levels);
}

// Sorts every run of as many slots as are kept.
fn sort_runs(lane: u32) {
    for (var merged = 2u; merged <= 1u << p.kept_levels; merged *= 2u) {
        // The first step of a merge compares mirror images, so every step sorts upwards.
        var partner = merged - 1u;
        for (var distance = merged / 2u; distance > 0u; distance /= 2u) {
            workgroupBarrier();
            for (var pair = lane; pair < SLOTS / 2u; pair += GROUP) {
                let first = first_of(pair, distance);
                compare(first, first ^ partner);
            }
            partner = distance / 2u;
        }
    }
}

// Merges runs in pairs and keeps the lesser half, until each part has one run left, at its start.
fn halve_runs(lane: u32) {
    let run = 1u << p.kept_levels;
    for (var spacing = 2u * run; spacing <= 1u << p.levels; spacing *= 2u) {
        let left = SLOTS / spacing * run;
        workgroupBarrier();
        for (var element = lane; element < left; element += GROUP) {
            let first = kept_slot(element, spacing);
            compare(first, first ^ (spacing / 2u + run - 1u));
        }
        for (var distance = run / 2u; distance > 0u; distance /= 2u) {
            workgroupBarrier();
            for (var pair = lane; pair < left / 2u; pair += GROUP) {
                let first = kept_slot(first_of(pair, distance), spacing);
                compare(first, first + distance);
            }
        }
    }
}

@compute @workgroup_size(GROUP)
fn sort(thread: Thread) {
    for (var slot = thread.lane; slot < SLOTS; slot += GROUP) {
        let place = place_of(thread, slot);
        let element = element_at(select(0u, place.x * p.len + place.y, exists(place)));
        keys[slot] = select(Key(~0u), key_of(element), exists(place));
        columns[slot] = place.y;
    }
    sort_runs(thread.lane);
    halve_runs(thread.lane);
    workgroupBarrier();
    for (var slot = thread.lane; slot < SLOTS; slot += GROUP) {
        let place = place_of(thread, slot);
        let rank = extractBits(slot, 0u, p.levels);
        if exists(place) && rank < p.kept {
            let source = place.x * p.len + columns[slot];
            let to = place.x * p.result_len + (place.y >> p.levels) * p.kept + rank;
            put_element(to, element_at(source));
            if p.has_origins != 0u {
                order[to] = origins[source];
            } else if p.wants_order != 0u {
                order[to] = columns[slot];
            }
        }
    }
}
