//! The 80-bit floats that Redis on x86-64 does `INCRBYFLOAT` in, here on every machine.
//!
//! The extra bits are why adding 0.1 and 0.2 there gives 0.3.

use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float, Round, Status, StatusAnd};

const DECIMALS: usize = 17;
const EXPONENT_BIAS: i32 = 16383;

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Extended(X87DoubleExtended);

/// The value, and whether it is in range, rather than clamped to zero or infinity.
fn with_range<F: Float>(StatusAnd { status, value }: StatusAnd<F>) -> (F, bool) {
    (value, status == Status::OK || !(value.is_zero() || value.is_infinite()))
}

/// Reads `0x1.8p3`, where the exponent is optional.
pub(super) fn parse_hexadecimal<F: Float>(text: &str) -> Option<(F, bool)> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let body = unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X"))?;
    let (digits, exponent) = body.split_once(['p', 'P']).unwrap_or((body, "0"));
    let is_valid = digits.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'.');
    if !is_valid || text.len() > Extended::MAX_TEXT_BYTES {
        return None;
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    let exponent = exponent.parse::<i64>().ok()?.clamp(-30_000, 30_000);
    let plain = format!("{sign}0x{digits}p{exponent}");
    F::from_str_r(&plain, Round::NearestTiesToEven).ok().map(with_range)
}

impl Extended {
    /// The longest text that Redis parses as a float.
    pub const MAX_TEXT_BYTES: usize = 5 * 1024 - 1;
    pub const ZERO: Self = Self(X87DoubleExtended::ZERO);

    pub fn largest() -> Self {
        Self(X87DoubleExtended::largest())
    }

    /// Never NaN.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok().filter(|text| text.len() <= Self::MAX_TEXT_BYTES)?;
        // The standard parser checks the grammar, which is C's.
        let (value, in_range) = match text.parse::<f64>() {
            Err(_) => parse_hexadecimal(text)?,
            Ok(value) if value.is_nan() => return None,
            Ok(value) if text.contains(['i', 'I']) => {
                let infinity = X87DoubleExtended::INFINITY;
                (if value < 0.0 { -infinity } else { infinity }, true)
            }
            Ok(_) => with_range(Float::from_str_r(text, Round::NearestTiesToEven).ok()?),
        };
        in_range.then_some(Self(value))
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// A finite value, rounded to 17 decimals, without trailing zeros.
    pub fn format(self) -> String {
        let bits = self.0.to_bits();
        let significand = bits as u64;
        let exponent = ((bits >> 64) as i32 & 0x7fff) - EXPONENT_BIAS - 63;
        let digits = match u32::try_from(exponent) {
            Ok(shift) => format_shifted_left(significand, shift),
            Err(_) => format_shifted_right(significand, exponent.unsigned_abs()),
        };
        if self.0.is_negative() && digits != "0" { format!("-{digits}") } else { digits }
    }
}

impl std::ops::Add for Extended {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }
}

impl std::ops::Neg for Extended {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

fn format_shifted_right(significand: u64, shift: u32) -> String {
    const SCALE: u128 = 10_u128.pow(DECIMALS as u32);
    let (scaled, shift) = (u128::from(significand) * SCALE, shift.min(127));
    let (mut units, rest, half) = (scaled >> shift, scaled % (1 << shift), 1 << (shift - 1));
    units += u128::from(rest > half || (rest == half && units % 2 == 1));
    let text = format!("{}.{:0DECIMALS$}", units / SCALE, units % SCALE);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn format_shifted_left(significand: u64, mut shift: u32) -> String {
    const BASE: u128 = 10_u128.pow(18);
    // Groups of 18 digits, lowest first.
    let mut groups = vec![u128::from(significand) % BASE, u128::from(significand) / BASE];
    while shift > 0 {
        let (step, mut carry) = (shift.min(59), 0);
        for group in &mut groups {
            let shifted = (*group << step) + carry;
            (*group, carry) = (shifted % BASE, shifted / BASE);
        }
        groups.extend((carry > 0).then_some(carry));
        shift -= step;
    }
    let padded = groups.iter().rev().map(|group| format!("{group:018}")).collect::<Vec<_>>();
    padded.concat().trim_start_matches('0').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Extended {
        Extended::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn sums_are_those_of_redis() {
        for (left, right, sum) in [
            ("0.1", "0.2", "0.3"),
            ("1000.1", "0.2", "1000.29999999999999999"),
            ("2.1", "1e30", "1000000000000000000024696061952"),
            ("0x10", "1.", "17"),
            ("-1e-20", "0", "0"),
            ("10", "-110", "-100"),
        ] {
            assert_eq!((number(left) + number(right)).format(), sum);
        }
        assert!(!number("-inf").is_finite());
        assert_eq!(Extended::parse(b"1e5000"), None);
    }

    #[test]
    fn any_finite_text_formats_close_to_its_double() {
        let mut rng = fastrand::Rng::with_seed(1);
        let parts = ["0", "1", "9", "0x", ".", "e", "p", "-", "+", "f", "inf", "99999999999"];
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(..7)).map(|_| rng.choice(parts).unwrap()).collect();
            let extended = Extended::parse(text.as_bytes());
            let double = crate::types::float::parse(text.as_bytes());
            if let Some(double) = double.filter(|double| double.is_finite()) {
                let formatted: f64 = extended.unwrap().format().parse().unwrap();
                assert!((formatted - double).abs() <= double.abs() * 1e-15 + 1e-17, "{text}");
            }
        }
    }
}
