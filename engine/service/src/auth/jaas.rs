//! Finds the SASL users in a JAAS file. Its errors never quote it, since it holds passwords.
//!
//! ```text
//! Server {
//!     org.apache.zookeeper.server.auth.DigestLoginModule required
//!     user_alice="secret";
//! };
//! ```

use std::collections::BTreeMap;

use super::sasl::unquote;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error {
    #[error("on its line {0}, a quote or a comment is not closed")]
    Unclosed(usize),
    #[error("on its line {0}, {1} is expected")]
    Expected(usize, &'static str),
    #[error("on its line {0} it asks for Kerberos, which treering lacks")]
    Kerberos(usize),
    #[error("on its line {0} it refers to a Java property; write the value itself")]
    Property(usize),
    #[error("it has no section {0:?} with a user_NAME=\"password\" in it")]
    NoUsers(String),
}

/// The passwords in the section called `wanted`, by user.
pub(crate) fn users(file: &str, wanted: &str) -> Result<BTreeMap<String, String>, Error> {
    let (mut parser, mut users) = (Parser { file, rest: file }, BTreeMap::new());
    while !parser.skip_blanks()?.is_empty() {
        let is_wanted = parser.text("a section's name")? == wanted;
        parser.expect("{")?;
        while !parser.take("}")? {
            if parser.text("a login module or }")?.contains("Krb5") && is_wanted {
                return Err(Error::Kerberos(parser.line()));
            }
            parser.text("a flag such as `required`")?;
            while !parser.take(";")? {
                let option = parser.text("an option or ;")?;
                parser.expect("=")?;
                let value = parser.text("a value")?;
                match option.strip_prefix("user_").filter(|_| is_wanted) {
                    Some(_) if value.contains("${") => return Err(Error::Property(parser.line())),
                    Some(user) => _ = users.insert(user.into(), value),
                    None => {}
                }
            }
        }
        parser.take(";")?;
    }
    if users.is_empty() { Err(Error::NoUsers(wanted.into())) } else { Ok(users) }
}

struct Parser<'a> {
    file: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn line(&self) -> usize {
        1 + self.file[..self.file.len() - self.rest.len()].matches('\n').count()
    }

    fn skip_blanks(&mut self) -> Result<&'a str, Error> {
        loop {
            self.rest =
                self.rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").ok_or_else(|| Error::Unclosed(self.line()))?.1;
            } else if self.rest.starts_with("//") {
                self.rest = self.rest.split_once('\n').unwrap_or_default().1;
            } else {
                return Ok(self.rest);
            }
        }
    }

    fn take(&mut self, mark: &str) -> Result<bool, Error> {
        Ok(self.skip_blanks()?.strip_prefix(mark).map(|rest| self.rest = rest).is_some())
    }

    fn expect(&mut self, mark: &'static str) -> Result<(), Error> {
        if self.take(mark)? { Ok(()) } else { Err(Error::Expected(self.line(), mark)) }
    }

    /// A word, or anything in quotes.
    fn text(&mut self, expected: &'static str) -> Result<String, Error> {
        let start = self.skip_blanks()?;
        let text;
        (text, self.rest) = match start.chars().next() {
            Some(quote @ ('"' | '\'')) => {
                unquote(&start[1..], quote, unescape).ok_or_else(|| Error::Unclosed(self.line()))?
            }
            _ => match start.find(|c: char| c.is_whitespace() || "{};=\"".contains(c)) {
                Some(end @ 1..) => (start[..end].into(), &start[end..]),
                _ => return Err(Error::Expected(self.line(), expected)),
            },
        };
        Ok(text)
    }
}

fn unescape(escaped: char) -> char {
    match escaped {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_servers_section_counts_however_the_file_is_laid_out() {
        let file = "\u{feff}// Ours.\r\nClient { Krb5LoginModule required user_eve=\"x\"; };\r\n\
            Server{ /* user_old=\"y\" */ a.DigestLoginModule required\r\n\
            \tuser_alice = \"a;b}\\\"//c\" user_bob=plain; };";
        let expected = [("alice".into(), "a;b}\"//c".into()), ("bob".into(), "plain".into())];
        assert_eq!(users(file, "Server"), Ok(expected.into()));
    }

    #[test]
    fn a_mistake_is_named_by_its_line() {
        let read = |module| users(&format!("Server {{\n{module}\n}};"), "Server").unwrap_err();
        assert_eq!(read("M required user_a=\"x\""), Error::Expected(3, "an option or ;"));
        assert_eq!(read("M required user_a=\"x;"), Error::Unclosed(2));
        assert_eq!(
            read("com.sun.security.auth.module.Krb5LoginModule required;"),
            Error::Kerberos(2)
        );
        assert_eq!(read("M required username=a;"), Error::NoUsers("Server".into()));
    }
}
