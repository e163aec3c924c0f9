// Advances a stream's serial number, as the last dispatch of a submission. See serial.rs.

struct Parameters {
    // Zero starts a new chain.
    previous: u32,
    next: u32,
}

@group(0) @binding(5) var<storage, read_write> serial: u32;

@compute @workgroup_size(1)
fn advance() {
    if p.previous == 0u || serial == p.previous {
        serial = p.next;
    }
}
