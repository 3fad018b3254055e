//! Cron expressions: Unix's, or Quartz's where there is a `?`.

use croner::parser::{CronParser, FixedTimeRule};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::{Time, Zone};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Cron {
    rule: Box<croner::Cron>,
    /// In capitals, with single spaces.
    text: String,
}

impl TryFrom<String> for Cron {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let text = written.to_uppercase().split_whitespace().collect::<Vec<_>>().join(" ");
        let quartz = text.contains('?');
        let parser = CronParser::builder()
            // By default `30 1,13 * * *` fires twice on the night that the clocks go back.
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .alternative_weekdays(quartz)
            .sloppy_ranges(quartz)
            .build();
        // In Quartz an L by itself is the week's last day.
        let weekday = if text.split(' ').count() == 5 { 4 } else { 5 };
        let fields = text
            .split(' ')
            .enumerate()
            .map(|(at, field)| if quartz && (at, field) == (weekday, "L") { "7" } else { field });
        let flaw = match quartz {
            true => "has a ?, so it is read as Quartz does, with weekdays from 1 (SUN) to 7",
            false => "is not a cron such as '0 4 * * *'",
        };
        let rule =
            parser.parse(&Vec::from_iter(fields).join(" ")).map_err(|error| format!("'{written}' {flaw}: {error}"))?;
        let cron = Self { rule: rule.into(), text };
        cron.after(Time(0), Zone::UTC).ok_or_else(|| format!("'{written}' never fires; check its day and month"))?;
        Ok(cron)
    }
}

impl Cron {
    pub fn after(&self, time: Time, zone: Zone) -> Option<Time> {
        let whole_second = Time(time.0 - time.0.rem_euclid(1000)).timestamp().to_zoned_datetime(zone.rules());
        let next = self.rule.find_next_occurrence(&whole_second, false).ok()?;
        Some(Time(next.timestamp().as_millisecond()))
    }

    pub fn as_str(&self) -> &str {
        self.rule.as_str()
    }

    pub fn in_words(&self) -> String {
        self.rule.describe().trim_end_matches('.').replace("At every", "Every")
    }

    /// A step starts again with each hour, day or month, so one that does not divide it gives unequal gaps.
    pub fn uneven_step(&self) -> Option<String> {
        const FIELDS: [(&str, &str, &[u16]); 6] = [
            ("second", "minute", &[60]),
            ("minute", "hour", &[60]),
            ("hour", "day", &[24]),
            ("day", "month", &[30, 31]),
            ("month", "year", &[12]),
            ("day", "week", &[7]),
        ];
        let fields: Vec<_> = self.text.split(' ').collect();
        let units = &FIELDS[usize::from(fields.len() == 5)..];
        fields.iter().zip(units).find_map(|(field, (unit, cycle, lengths))| {
            let step: u16 = field.split_once('/').filter(|(start, _)| !start.contains(['-', ',']))?.1.parse().ok()?;
            lengths.iter().any(|length| length % step != 0).then(|| {
                format!(
                    "the step {field} is uneven: it starts again each {cycle}, so this is not every {step} {unit}s; \
                     for equal gaps, set `every`"
                )
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cron(text: &str) -> Cron {
        text.to_owned().try_into().unwrap()
    }

    #[test]
    fn a_step_is_told_in_plain_words() {
        assert_eq!(cron("*/2 * * * *").in_words(), "Every 2 minutes");
    }

    #[test]
    fn a_question_mark_means_quartz() {
        let wednesday = "2026-12-02T12:00:00Z".parse().unwrap();
        for (text, next) in [
            ("0 0 6 ? * 2", "Mon 07 Dec 06:00"),
            ("0 0 6 ? * MON", "Mon 07 Dec 06:00"),
            ("0 0 6 * * 2", "Tue 08 Dec 06:00"),
            ("0 6 * * 0", "Sun 06 Dec 06:00"),
            ("0 0 6 ? * 7", "Sat 05 Dec 06:00"),
            ("0 0 6 ? * 6L", "Fri 25 Dec 06:00"),
            ("0 0 6 ? * 6#3 2026", "Fri 18 Dec 06:00"),
            ("0 0 6 ? * L", "Sat 05 Dec 06:00"),
            ("0 5/15 * * * ?", "Wed 02 Dec 12:05"),
            ("0 0 6 LW 1 ?", "Fri 29 Jan 06:00"),
        ] {
            let fired = cron(text).after(wednesday, Zone::UTC).unwrap();
            assert_eq!(fired.utc().format("%a %d %b %H:%M").to_string(), next, "{text}");
        }
        assert!(Cron::try_from("0 0 6 ? * 0".to_owned()).unwrap_err().contains("Quartz"));
    }

    #[test]
    fn a_step_that_does_not_divide_its_cycle_is_uneven() {
        for text in ["*/90 * * * *", "*/7 * * * *", "0 */5 * * *", "0 0 */2 * *", "0 0/45 * * * ?"] {
            assert!(cron(text).uneven_step().is_some(), "{text}");
        }
        for text in ["*/15 * * * *", "0 */4 * * *", "0 9-17/4 * * *", "0 0 1 */3 *", "0 0 6 1/1 * ?", "@daily"] {
            assert_eq!(cron(text).uneven_step(), None, "{text}");
        }
    }
}
