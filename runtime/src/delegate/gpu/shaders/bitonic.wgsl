// Sorts short rows in one dispatch, with a bitonic network in workgroup memory. Each row is padded to
// a power of two, and a group takes as many as fill its slots. Ties go by column, so the sort is stable.

struct Parameters {
    encoding: Encoding,
    rows: u32,
    len: u32,
    // The logarithm of a padded row's length.
    levels: u32,
    wants_order: u32,
}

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
    return vec2(place >> p.levels, extractBits(place, 0u, p.levels));
}

fn exists(place: vec2<u32>) -> bool {
    return place.x < p.rows && place.y < p.len;
}

@compute @workgroup_size(GROUP)
fn sort(thread: Thread) {
    for (var slot = thread.lane; slot < SLOTS; slot += GROUP) {
        let place = place_of(thread, slot);
        let element = element_at(select(0u, place.x * p.len + place.y, exists(place)));
        keys[slot] = select(Key(~0u), key_of(element), exists(place));
        columns[slot] = place.y;
    }
    for (var merged = 2u; merged <= 1u << p.levels; merged *= 2u) {
        // The first step of a merge compares mirror images, so every step sorts upwards.
        var partner = merged - 1u;
        for (var distance = merged / 2u; distance > 0u; distance /= 2u) {
            workgroupBarrier();
            for (var pair = thread.lane; pair < SLOTS / 2u; pair += GROUP) {
                let first = 2u * pair - (pair & (distance - 1u));
                compare(first, first ^ partner);
            }
            partner = distance / 2u;
        }
    }
    workgroupBarrier();
    for (var slot = thread.lane; slot < SLOTS; slot += GROUP) {
        let place = place_of(thread, slot);
        if exists(place) {
            let start = place.x * p.len;
            put_element(start + place.y, element_at(start + columns[slot]));
            if p.wants_order != 0u {
                order[start + place.y] = columns[slot];
            }
        }
    }
}
