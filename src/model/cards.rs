//! Finding card numbers in text, and masking them.

use std::{
    borrow::Cow,
    ops::{Range, RangeInclusive},
};

use serde_json::Value;

const CARD_DIGITS: RangeInclusive<usize> = 13..=19;
/// No decimal reaches further from its point.
const MAX_DECIMAL_BYTES: usize = 64;
/// Each country, and the length of its IBANs.
const IBAN_LENGTHS: &str = "AD24 AE23 AL28 AT20 AZ28 BA20 BE16 BG22 BH22 BI27 BR29 BY28 CH21 CR22 CY28 CZ24 DE22 DJ27 \
    DK18 DO28 EE20 EG29 ES24 FI18 FK18 FO18 FR27 GB22 GE22 GI23 GL18 GR27 GT28 HN28 HR21 HU28 IE22 IL23 IQ23 IS26 IT27 \
    JO30 KW30 KZ20 LB28 LC32 LI21 LT20 LU20 LV21 LY25 MC27 MD24 ME22 MK19 MN20 MR27 MT31 MU30 NI28 NL18 NO15 OM23 PK24 \
    PL28 PS29 PT25 QA29 RO24 RS22 RU33 SA24 SC31 SD18 SE24 SI19 SK24 SM27 SO23 ST25 SV28 TL23 TN24 TR26 UA29 VA22 VG24 \
    XK20 YE30";

/// Where the text has what may be a card number: 13 to 19 digits that pass the Luhn test, also in groups.
/// Those that overlap are given as one.
pub fn card_numbers(text: &str) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let mut found = Vec::<Range<usize>>::new();
    let mut at = 0;
    while at + CARD_DIGITS.start() <= bytes.len() {
        // Each starts with four digits, so most text is passed over quickly.
        if !bytes[at + 3].is_ascii_digit() {
            at += 4;
            continue;
        }
        // No bank's cards start with 0, 1, 20 or 21, as padded ids, dates and timestamps do.
        let may_start =
            matches!(bytes[at..], [b'3'..=b'9', ..] | [b'2', b'2'..=b'9', ..]) && starts_number(&bytes[..at]);
        if may_start && let Some(length) = card_length(&bytes[at..]) {
            let end = at + length;
            match found.last_mut() {
                _ if decimal_around(bytes, at).is_some_and(|fraction| fraction.start <= end) => {}
                Some(last) if at < last.end => last.end = last.end.max(end),
                _ => found.push(at..end),
            }
        }
        at += 1;
    }
    found
}

/// Of a stretch that [`card_numbers`] has given: the first number in it. What follows may be an expiry date and a code.
pub fn first_card(stretch: &str) -> &str {
    &stretch[..card_length(stretch.as_bytes()).unwrap_or(stretch.len())]
}

/// The digits that end an escape, as in `%20` or `\u0002`, belong to no number.
fn starts_number(before: &[u8]) -> bool {
    matches!(before, [.., b'%', _, _] | [.., b'\\', b'u', _, _, _, _]) || !before.last().is_some_and(u8::is_ascii_digit)
}

/// The length of the shortest card number that `bytes` starts with, so that a date or a code after it stays apart.
fn card_length(bytes: &[u8]) -> Option<usize> {
    let mut digits = [0; *CARD_DIGITS.end()];
    let mut count = 0;
    let mut at = 0;
    loop {
        let group = bytes[at..].iter().take(digits.len() + 1).take_while(|byte| byte.is_ascii_digit()).count();
        digits.get_mut(count..count + group)?.copy_from_slice(&bytes[at..at + group]);
        count += group;
        at += group;
        // Times in milliseconds have 13 digits.
        let is_time = count == 13 && digits[0] < b'4';
        if group > 0 && CARD_DIGITS.contains(&count) && !is_time && luhn(&digits[..count]) {
            return Some(at);
        }
        // Cards are grouped in fours or more, which tells them from dates.
        at += match (group, &bytes[at..]) {
            (4.., [b' ' | b'-' | b'.', b'0'..=b'9', ..]) => 1,
            (4..=6, rest) => separator_length(rest)?,
            _ => return None,
        };
    }
}

/// Up to three characters, as in `4111 - 1111`, also as JSON or a URL spells them.
fn separator_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    for _ in 0..3 {
        at += match bytes[at..] {
            [b' ' | b'\t' | b'-' | b'/' | b'_' | b'+', ..] => 1,
            [b'\\', b't', ..] | [0xc2, 0xa0, ..] => 2,
            // Unicode's spaces and dashes.
            [b'%', b'2', b'0', ..] | [0xe2, 0x80, 0x80..=0x95 | 0xaf, ..] => 3,
            _ => break,
        };
    }
    (at > 0 && bytes.get(at).is_some_and(u8::is_ascii_digit)).then_some(at)
}

fn luhn(digits: &[u8]) -> bool {
    let weighted = |(at, digit): (usize, &u8)| match u32::from(digit - b'0') {
        digit if at % 2 == 1 => digit * 2 % 10 + digit / 5,
        digit => digit,
    };
    digits.iter().rev().enumerate().map(weighted).sum::<u32>() % 10 == 0
}

/// If the digit at `at` is in a decimal, and not in a name such as `7.4111111111111111.csv`: where its fraction is.
fn decimal_around(bytes: &[u8], at: usize) -> Option<Range<usize>> {
    let is_part = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
    let start = at - bytes[..at].iter().rev().take(MAX_DECIMAL_BYTES).take_while(is_part).count();
    let end = at + bytes[at..].iter().take(MAX_DECIMAL_BYTES).take_while(is_part).count();
    let is_exponent = matches!(bytes[end..], [b'e' | b'E', b'0'..=b'9' | b'-' | b'+', ..]);
    let ends_in_a_word = bytes.get(end).is_some_and(u8::is_ascii_alphanumeric) && !is_exponent;
    if ends_in_a_word || bytes[..start].last().is_some_and(u8::is_ascii_alphanumeric) {
        return None;
    }
    // A sentence may end with it.
    let number = bytes[start..end].strip_suffix(b".").unwrap_or(&bytes[start..end]);
    let point = number.iter().position(|byte| *byte == b'.').filter(|point| *point > 0)?;
    (!number[point + 1..].contains(&b'.')).then_some(start + point + 1..start + number.len())
}

/// The length of the IBAN that `bytes` starts with, in one piece or in fours.
fn iban_length(bytes: &[u8]) -> Option<usize> {
    let [first, second, b'0'..=b'9', b'0'..=b'9', ..] = bytes else { return None };
    let country = [first.to_ascii_uppercase(), second.to_ascii_uppercase()];
    let entry = IBAN_LENGTHS.split(' ').find(|entry| entry.as_bytes().starts_with(&country))?;
    let mut at = 0;
    for place in 0..entry[2..].parse::<usize>().ok()? {
        match bytes[at..] {
            [b' ' | b'-', ..] if place % 4 == 0 => at += 1,
            [0xc2, 0xa0, ..] if place % 4 == 0 => at += 2,
            _ => {}
        }
        bytes.get(at).filter(|byte| byte.is_ascii_alphanumeric())?;
        at += 1;
    }
    (!bytes.get(at).is_some_and(u8::is_ascii_alphanumeric)).then_some(at)
}

/// The stretches of the text that are no IBAN.
fn apart_from_ibans(text: &str) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let mut stretches = Vec::new();
    let mut from = 0;
    for at in 0..bytes.len() {
        let follows_word = bytes[..at].last().is_some_and(u8::is_ascii_alphanumeric) && !bytes[..at].ends_with(b"IBAN");
        let starts_word = bytes[at].is_ascii_alphabetic() && !follows_word;
        if let Some(length) = (at >= from && starts_word).then(|| iban_length(&bytes[at..])).flatten() {
            stretches.push(from..at);
            from = at + length;
        }
    }
    stretches.push(from..bytes.len());
    stretches
}

/// Cuts every card number to its last four digits. It leaves a decimal, an IBAN or a telephone number as it is.
pub fn mask_cards(text: &str) -> Cow<'_, str> {
    if card_numbers(text).is_empty() {
        return text.into();
    }
    let mut masked = String::new();
    let mut copied = 0;
    for stretch in apart_from_ibans(text) {
        let part = &text[stretch.clone()];
        for card in card_numbers(part) {
            // A spreadsheet may write a card number with `.0` after it.
            let fraction = decimal_around(part.as_bytes(), card.start);
            let is_phone = part[..card.start].ends_with('+') && card.len() < 15;
            if !is_phone && fraction.is_none_or(|fraction| part[fraction].bytes().all(|digit| digit == b'0')) {
                masked.push_str(&text[copied..stretch.start + card.start]);
                masked.push_str(&last_four(first_card(&part[card.clone()])));
                copied = stretch.start + card.end;
            }
        }
    }
    if copied == 0 { text.into() } else { (masked + &text[copied..]).into() }
}

/// For a row of a file, in which a card number may run into the fields beside it. Any long run of digits is cut too.
pub fn mask_row(row: &str) -> String {
    const LONG: usize = 14;
    let row = mask_cards(row);
    let mut masked = String::new();
    let mut copied = 0;
    for stretch in apart_from_ibans(&row) {
        let mut at = stretch.start;
        for run in row.as_bytes()[stretch].chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit()) {
            if run[0].is_ascii_digit() && run.len() >= LONG {
                masked.extend([&row[copied..at], &last_four(&row[at..at + run.len()])]);
                copied = at + run.len();
            }
            at += run.len();
        }
    }
    masked + &row[copied..]
}

pub fn last_four(secret: &str) -> String {
    let kept: Vec<char> = secret.chars().rev().filter(char::is_ascii_alphanumeric).take(4).collect();
    "****".chars().chain(kept.into_iter().rev()).collect()
}

/// Masks the card numbers in every key, string and number.
pub fn mask_json(value: &mut Value) {
    let masked = |text: &str| match mask_cards(text) {
        Cow::Owned(masked) => Some(Value::String(masked)),
        Cow::Borrowed(_) => None,
    };
    let replacement = match value {
        Value::String(text) => masked(text),
        Value::Number(number) => masked(number.as_str()),
        Value::Array(items) => return items.iter_mut().for_each(mask_json),
        Value::Object(fields) => {
            if fields.keys().any(|key| masked(key).is_some()) {
                *fields = std::mem::take(fields).into_iter().map(|(k, v)| (mask_cards(&k).into_owned(), v)).collect();
            }
            return fields.values_mut().for_each(mask_json);
        }
        Value::Null | Value::Bool(_) => None,
    };
    if let Some(replacement) = replacement {
        *value = replacement;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn card_numbers_are_cut_however_they_are_written() {
        for (text, masked) in [
            ("card 4111111111111111.", "card ****1111."),
            ("4111 1111 1111 1111 12 27", "****1111 12 27"),
            ("ref 1234 4111-1111-1111-1111", "ref 1234 ****1111"),
            ("é378282246310005é 3782 822463 10005", "é****0005é ****0005"),
            ("4111 1111 1111 1111 123", "****1111 123"),
            ("4111\u{a0}1111\u{a0}1111\u{a0}1111 4111.1111.1111.1111", "****1111 ****1111"),
            ("?a=x%204111111111111111&b=4111+1111+1111+1111", "?a=x%20****1111&b=****1111"),
            (r"\u00024111111111111111", r"\u0002****1111"),
            ("7.4111111111111111.csv 4111_1111_1111_1111.csv", "7.****1111.csv ****1111.csv"),
            ("4111111111111111.0", "****1111.0"),
            ("DE89 3704 0044 0532 0130 00 4111 1111 1111 1111", "DE89 3704 0044 0532 0130 00 ****1111"),
            ("4111 - 1111 - 1111 - 1111, 4111–1111–1111–1111, 4111/1111/1111/1111", "****1111, ****1111, ****1111"),
            ("4539 2683 7777 7771 1225 123", "****7771"),
            (
                "IBANGB79NWBK60167777777776 20260324130513 +4915112777771",
                "IBANGB79NWBK60167777777776 20260324130513 +4915112777771",
            ),
            ("4111111111111112", "4111111111111112"),
            ("74111111111111111111111", "74111111111111111111111"),
            ("2026-12-25 2026-12-26", "2026-12-25 2026-12-26"),
        ] {
            assert_eq!(mask_cards(text), masked);
        }
    }

    #[test]
    fn json_is_masked_at_every_depth() {
        let mut value = serde_json::json!({"4111111111111111": [{"pan": 4111111111111111_i64}], "amount": 12});
        mask_json(&mut value);
        assert_eq!(value, serde_json::json!({"****1111": [{"pan": "****1111"}], "amount": 12}));
    }

    #[test]
    fn no_decimal_or_iban_is_altered() {
        let mut random = fastrand::Rng::with_seed(26);
        let mut digits = |count: usize| String::from_iter((0..count).map(|_| random.digit(10)));
        for round in 0..2000 {
            let (country, length) = [("DE", 22), ("ES", 24), ("FR", 27), ("BE", 16), ("pl", 28)][round % 5];
            let iban = format!("{country}{}", digits(length - 2));
            let spaced = Vec::from_iter(iban.as_bytes().chunks(4).map(String::from_utf8_lossy)).join(" ");
            let decimal = format!("{}.{}1", digits(1 + round % 17), digits(round % 19));
            for text in [format!("To {spaced} 12.50"), iban, format!("at {decimal}."), format!("-{decimal}e-7")] {
                assert_eq!(mask_cards(&text), text);
            }
        }
    }

    #[test]
    fn digits_before_a_card_number_uncover_none_of_it() {
        for lead in 3000..4000 {
            let text = format!("{lead} 6789 0123 4012 8888 8888 1881");
            assert!(card_numbers(&text).iter().any(|card| card.start <= 15 && card.end == text.len()), "{text}");
        }
    }
}
