//! Arithmetic on decimals of up to 28 digits. The library rounds whatever does not fit, so that is looked for here.

use rust_decimal::Decimal;
use serde_json::Number;
use zen_expression::lexer::ArithmeticOperator::{self, Add, Divide, Modulus, Multiply, Power, Subtract};

use super::budget::{Fault, Result};

/// A result below this has room for ten decimal places, and may be rounded after them, as a third must be.
const ROUNDED_BELOW: u64 = 10_u64.pow(18);
const MAX_EXPONENT: u64 = 1000;

/// `None` unless it is a number that fits exactly.
pub fn parse(text: &str) -> Option<Decimal> {
    let exact = |digits: &str| Decimal::from_str_exact(digits).ok().filter(|_| !digits.contains('_'));
    // No number that fits is so long, and each reading of a longer one would go through all of it.
    if text.len() > 100 {
        return None;
    }
    match text.split_once(['e', 'E']) {
        None => exact(text),
        Some((digits, _)) => exact(digits).and(Decimal::from_scientific(text).ok()),
    }
}

/// Zero has no sign.
pub fn text(number: Decimal) -> String {
    if number.is_zero() { number.abs() } else { number }.to_string()
}

pub fn json(number: Decimal) -> Result<Number> {
    text(number).parse().map_err(|_| too_long())
}

fn too_long() -> Fault {
    "the result would need over 28 digits".into()
}

pub fn apply(operator: ArithmeticOperator, left: Decimal, right: Decimal) -> Result<Decimal> {
    let result = match operator {
        Divide | Modulus if right.is_zero() => return Err("division by zero".into()),
        Add => left.checked_add(right),
        Subtract => left.checked_sub(right),
        Multiply => left.checked_mul(right),
        Divide => left.checked_div(right),
        Modulus => left.checked_rem(right),
        Power => return power(left, right),
    };
    let is_right = |result: &Decimal| match operator {
        Multiply | Divide if result.is_zero() => left.is_zero() || right.is_zero(),
        _ => result.abs() < ROUNDED_BELOW.into() || is_exact(operator, left, right, *result),
    };
    result.filter(is_right).ok_or_else(too_long)
}

fn is_exact(operator: ArithmeticOperator, left: Decimal, right: Decimal, result: Decimal) -> bool {
    let [left_places, right_places] = [left, right].map(|number| number.normalize().scale());
    match operator {
        Add | Subtract => result.scale() >= left_places.max(right_places),
        Multiply => result.scale() >= left_places + right_places,
        Divide => result.checked_mul(right).is_some_and(|back| back == left && is_exact(Multiply, result, right, back)),
        Modulus | Power => true,
    }
}

fn power(base: Decimal, exponent: Decimal) -> Result<Decimal> {
    let count = u64::try_from(exponent.abs()).ok().filter(|count| exponent.is_integer() && *count <= MAX_EXPONENT);
    let count = count.ok_or("an exponent must be a whole number, from -1000 to 1000")?;
    let mut result = Decimal::ONE;
    for bit in (0..u64::BITS - count.leading_zeros()).rev() {
        result = apply(Multiply, result, result)?;
        if count >> bit & 1 == 1 {
            result = apply(Multiply, result, base)?;
        }
    }
    if exponent.is_sign_negative() { apply(Divide, Decimal::ONE, result) } else { Ok(result) }
}
