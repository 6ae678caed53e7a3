//! Times as people type them.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime;
use jiff::tz::{Offset, TimeZone};
use jiff::{Span, Timestamp, Zoned};

const ADVICE: &str = "give a time such as \"2027-01-02 08:40:15\", \"08:40 UTC\", \
                      \"2027-01-02T08:40:15+01:00\" or \"10 minutes ago\"";
/// Those that cannot be mistaken for one another.
const DATES: [&str; 8] = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y",
];
const CLOCKS: [&str; 5] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%I%p"];

/// Milliseconds since 1970. A time with no zone is in the machine's.
pub fn parse(text: &str) -> Result<u64, String> {
    let millis = parse_at(text, &Zoned::now())?.as_millisecond();
    u64::try_from(millis).map_err(|_| "that is before 1970".into())
}

fn parse_at(text: &str, now: &Zoned) -> Result<Timestamp, String> {
    let text = text.trim();
    if let Ok(exact) = text.parse() {
        return Ok(exact);
    }
    let digits = text.strip_prefix('@').unwrap_or(text);
    if let (Ok(number), 9..) = (digits.parse::<i64>(), digits.len()) {
        // As seconds, twelve digits would be past the year 5000.
        let scale = if digits.len() < 12 { 1000 } else { 1 };
        return Timestamp::from_millisecond(number * scale).map_err(|_| ADVICE.into());
    }
    let text = text.to_ascii_lowercase();
    if text == "now" {
        return Ok(now.timestamp());
    }
    if let Ok(span) = text.parse::<Span>() {
        let then = now.checked_sub(span.abs()).map_err(|error| error.to_string())?;
        return Ok(then.timestamp());
    }
    let mut words = words(&text);
    let zone = take(&mut words, zone).unwrap_or_else(|| now.time_zone().clone());
    let clock =
        take(&mut words, |word| CLOCKS.iter().find_map(|form| Time::strptime(form, word).ok()));
    take(&mut words, |word| ["%a", "%A"].iter().find_map(|form| strtime::parse(form, word).ok()))
        .filter(|_| words.is_empty())
        .map_or(Ok(()), |_| Err("a day of the week is not enough; give the date"))?;
    let today = now.with_time_zone(zone.clone()).date();
    let date = match words.join(" ").as_str() {
        "" if clock.is_some() => today,
        "today" => today,
        "yesterday" => today.yesterday().map_err(|error| error.to_string())?,
        date => self::date(date)?,
    };
    let civil = DateTime::from_parts(date, clock.unwrap_or_default());
    zone.to_ambiguous_timestamp(civil).unambiguous().map_err(|_| {
        format!("the clocks changed around {civil}, so add an offset such as +01:00, or use UTC")
    })
}

/// Splits `text` so that the date, the clock and the zone are in words of their own.
fn words(text: &str) -> Vec<String> {
    let (bytes, mut spaced) = (text.as_bytes(), String::new());
    for (at, c) in text.char_indices() {
        let after_digit = at > 0 && bytes[at - 1].is_ascii_digit();
        let is_between_digits = after_digit && bytes.get(at + 1).is_some_and(u8::is_ascii_digit);
        let is_in_clock = spaced.rsplit(' ').next().is_some_and(|word| word.contains(':'));
        match c {
            // As in the lines that ZooKeeper logs.
            ',' if is_between_digits && is_in_clock => spaced.push('.'),
            ',' => spaced.push(' '),
            't' | '_' if is_between_digits => spaced.push(' '),
            '+' | '-' | 'z' if after_digit && is_in_clock => spaced.extend([' ', c]),
            _ => spaced.push(c),
        }
    }
    let spaced = spaced.split_whitespace().collect::<Vec<_>>().join(" ") + " ";
    spaced
        .replace(" am ", "am ")
        .replace(" pm ", "pm ")
        .split_whitespace()
        .map(String::from)
        .collect()
}

/// Removes the first word that `parse` takes.
fn take<T>(words: &mut Vec<String>, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    let (at, parsed) = words.iter().enumerate().find_map(|(at, word)| Some((at, parse(word)?)))?;
    words.remove(at);
    Some(parsed)
}

/// Abbreviations other than UTC and GMT mean different zones in different places.
fn zone(word: &str) -> Option<TimeZone> {
    let offset = |form| strtime::parse(form, word).ok()?.offset();
    match word {
        "z" | "utc" | "gmt" => Some(TimeZone::UTC),
        _ if word.contains('/') => TimeZone::get(word).ok(),
        _ => ["%:z", "%z", "%:::z"].into_iter().find_map(offset).map(Offset::to_time_zone),
    }
}

fn date(text: &str) -> Result<Date, String> {
    let parse = |form: &&str| Date::strptime(form, text).ok().filter(|date| date.year() >= 1000);
    let either_way = ["/", ".", "-"].into_iter().flat_map(|by| {
        [format!("%d{by}%m{by}%Y"), format!("%m{by}%d{by}%Y")].map(|form| parse(&form.as_str()))
    });
    let mut readings: Vec<Date> =
        DATES.iter().map(parse).chain(either_way).chain([text.parse().ok()]).flatten().collect();
    readings.dedup();
    match readings[..] {
        [date] => Ok(date),
        [one, other, ..] => Err(format!("that could be {one} or {other}; put the year first")),
        [] => Err(format!(
            "{text:?} is not a date, or not a zone that is the same everywhere; {ADVICE}"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In a zone that is an hour ahead in winter and two in summer.
    fn now() -> Zoned {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        "2027-01-14T09:00:00Z".parse::<Timestamp>().unwrap().to_zoned(zone)
    }

    #[test]
    fn one_moment_has_many_spellings() {
        for text in [
            "2027-01-14T08:40:00Z",
            "2027-01-14t08:40z",
            "  2027-01-14  08:40:00  UTC ",
            "2027-01-14T09:40:00+01:00",
            "2027-01-14 03:40 -0500",
            "2027-01-14 09:40",
            "2027-01-14T09:40:00.000",
            "2027-01-14 09:40:00,000",
            "2027/1/14 9:40",
            "14/01/2027 09:40",
            "1/14/2027 9:40 AM",
            "14 January 2027 09:40",
            "Jan 14, 2027 9:40am",
            "Thu Jan 14 08:40:00 UTC 2027",
            "Thu, 14 Jan 2027 08:40:00 GMT",
            "9:40",
            "today 08:40 utc",
            "20 minutes ago",
            "20 MIN AGO",
            "-20m",
            "1799916000",
            "@1799916000",
            "1799916000000",
        ] {
            let parsed = parse_at(text, &now()).map(|time| time.to_string());
            assert_eq!(parsed.as_deref(), Ok("2027-01-14T08:40:00Z"), "{text}");
        }
        let midnight = parse_at("2027-01-13T23:00Z", &now());
        assert_eq!(parse_at("2027-01-14", &now()), midnight);
        assert_eq!(parse_at("Yesterday 23:00 UTC", &now()), midnight);
    }

    #[test]
    fn what_could_mean_two_things_is_refused_with_the_reason() {
        for (text, reason) in [
            ("01/02/2027", "could be 2027-02-01 or 2027-01-02"),
            ("2027-10-31 02:30", "the clocks changed"),
            ("2027-01-14 08:40 CST", "not a zone"),
            ("friday", "give the date"),
            ("2027-02-30", "not a date"),
            ("", "not a date"),
        ] {
            let refusal = parse_at(text, &now()).unwrap_err();
            assert!(refusal.contains(reason), "{text}: {refusal}");
        }
    }
}
