//! `bit`: operations on signed 32-bit integers.

use mlua::Result;

use crate::script::native::{Call, Module};

type BinaryOp = fn(i32, i32) -> i32;

const FOLDS: [(&str, BinaryOp); 3] =
    [("band", |a, b| a & b), ("bor", |a, b| a | b), ("bxor", |a, b| a ^ b)];

/// Only the count's low five bits matter.
const SHIFTS: [(&str, BinaryOp); 5] = [
    ("lshift", |bits, count| bits.wrapping_shl(count as u32)),
    ("rshift", |bits, count| (bits as u32).wrapping_shr(count as u32) as i32),
    ("arshift", |bits, count| bits.wrapping_shr(count as u32)),
    ("rol", |bits, count| bits.rotate_left(count as u32)),
    ("ror", |bits, count| bits.rotate_right(count as u32)),
];

pub fn install(bit: &Module) -> Result<()> {
    bit.define("tobit", |call| bits(call, 1))?;
    bit.define("bnot", |call| Ok(!bits(call, 1)?))?;
    bit.define("bswap", |call| Ok(bits(call, 1)?.swap_bytes()))?;
    bit.define("tohex", tohex)?;
    for (name, operation) in FOLDS {
        bit.define(name, move |call| {
            (2..=call.count())
                .try_fold(bits(call, 1)?, |all, at| Ok(operation(all, bits(call, at)?)))
        })?;
    }
    for (name, operation) in SHIFTS {
        bit.define(name, move |call| Ok(operation(bits(call, 1)?, bits(call, 2)?)))?;
    }
    Ok(())
}

/// Adding 2^52 + 2^51 leaves the rounded number, modulo 2^32, in the double's low word.
fn bits(call: &Call, position: usize) -> Result<i32> {
    Ok((call.number(position)? + (3_u64 << 51) as f64).to_bits() as i32)
}

/// A negative width selects upper case.
fn tohex(call: &Call) -> Result<String> {
    let value = bits(call, 1)?;
    let width = if call.count() < 2 { 8 } else { bits(call, 2)? };
    let mut digits = if width < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    Ok(digits.split_off(8 - width.unsigned_abs().min(8) as usize))
}
