//! SASL DIGEST-MD5 (RFC 2831), for authentication alone, as in ZooKeeper.

use std::collections::BTreeMap;

use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

/// ZooKeeper's clients expect this as the realm and as the host in the URI.
const REALM: &str = "zk-sasl-md5";
/// RFC 2831 keeps a response below this.
const MAX_RESPONSE: usize = 4096;

/// A nonce is used once, so this is its count.
const FIRST: &str = "00000001";

/// A challenge that waits for its one response.
pub(crate) struct Challenge {
    nonce: String,
}

/// A response that was right.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Proof {
    pub user: String,
    /// Shows the client that we know its password too.
    pub answer: String,
}

impl Challenge {
    pub fn new(random: u128) -> Self {
        Self { nonce: format!("{random:032x}") }
    }

    pub fn token(&self) -> String {
        let nonce = &self.nonce;
        format!(r#"realm="{REALM}",nonce="{nonce}",qop="auth",charset=utf-8,algorithm=md5-sess"#)
    }

    /// `passwords` is by user. An `authzid` is checked with the rest, and grants nothing.
    pub fn verify(self, response: &[u8], passwords: &BTreeMap<String, String>) -> Option<Proof> {
        let text = str::from_utf8(response).ok().filter(|text| text.len() < MAX_RESPONSE)?;
        let directives = directives(text)?;
        let get = |name: &str| directives.get(name).map(String::as_str);
        let (nonce, cnonce, count) = (get("nonce")?, get("cnonce")?, get("nc")?);
        if nonce != self.nonce || count != FIRST || get("qop").is_some_and(|q| q != "auth") {
            return None;
        }
        let (user, uri, claim) = (get("username")?, get("digest-uri")?, get("response")?);
        let names = [user, get("realm").unwrap_or_default(), passwords.get(user)?];
        let authzid = get("authzid").map(|id| format!(":{id}")).unwrap_or_default();

        let exchange = Exchange { nonce, cnonce, uri, authzid: &authzid };
        let digest = |secret: &[u8], method| exchange.digest(secret, method);
        // The RFC has each name hashed in Latin-1 if it fits. Java does that, and others do not.
        let secrets = [names.map(latin1_if_it_fits).join(&b':'), names.join(":").into_bytes()];
        let is_claimed = |secret: &&Vec<u8>| {
            digest(secret, "AUTHENTICATE").as_bytes().ct_eq(claim.as_bytes()).into()
        };
        let secret = secrets.iter().find(is_claimed)?;
        Some(Proof { user: user.into(), answer: format!("rspauth={}", digest(secret, "")) })
    }
}

/// What both sides know by the time of the first response.
struct Exchange<'a> {
    nonce: &'a str,
    cnonce: &'a str,
    uri: &'a str,
    /// With a colon before it, or empty.
    authzid: &'a str,
}

impl Exchange<'_> {
    fn digest(&self, secret: &[u8], method: &str) -> String {
        let Self { nonce, cnonce, uri, authzid } = self;
        let key = Md5::new_with_prefix(Md5::digest(secret));
        let key = key.chain_update(format!(":{nonce}:{cnonce}{authzid}")).finalize();
        let target = Md5::digest(format!("{method}:{uri}"));
        format!("{:x}", Md5::digest(format!("{key:x}:{nonce}:{FIRST}:{cnonce}:auth:{target:x}")))
    }
}

/// A client's response to a server's challenge.
pub(crate) fn respond(
    challenge: &[u8],
    user: &str,
    password: &str,
    random: u128,
) -> Option<String> {
    let directives = directives(str::from_utf8(challenge).ok()?)?;
    let (nonce, cnonce) = (directives.get("nonce")?, &format!("{random:032x}"));
    let uri = &format!("zookeeper/{REALM}");
    let secret = [user, REALM, password].map(latin1_if_it_fits).join(&b':');
    let response = Exchange { nonce, cnonce, uri, authzid: "" }.digest(&secret, "AUTHENTICATE");
    let [user, nonce] = [user, nonce].map(|text| text.replace('\\', r"\\").replace('"', r#"\""#));
    Some(format!(
        "charset=utf-8,username=\"{user}\",realm=\"{REALM}\",nonce=\"{nonce}\",nc={FIRST},\
         cnonce=\"{cnonce}\",digest-uri=\"{uri}\",response={response},qop=auth"
    ))
}

fn latin1_if_it_fits(text: &str) -> Vec<u8> {
    text.chars().map(u8::try_from).collect::<Result<_, _>>().unwrap_or_else(|_| text.into())
}

/// Splits `name=token, name="quoted \" text"`. A repeated name is an error.
fn directives(text: &str) -> Option<BTreeMap<String, String>> {
    let (mut all, mut rest) = (BTreeMap::new(), text);
    while let Some((name, after)) = rest.trim_start_matches([',', ' ', '\t']).split_once('=') {
        let value;
        (value, rest) = match after.trim_start().strip_prefix('"') {
            Some(quoted) => unquote(quoted, '"', |escaped| escaped)?,
            None => {
                let (token, rest) = after.split_once(',').unwrap_or((after, ""));
                (token.trim().into(), rest)
            }
        };
        all.insert(name.trim().to_lowercase(), value).is_none().then_some(())?;
    }
    Some(all)
}

/// The text up to the closing `quote`, and what follows that.
pub(super) fn unquote(
    text: &str,
    quote: char,
    unescape: fn(char) -> char,
) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.chars());
    loop {
        match chars.next()? {
            '\\' => value.push(unescape(chars.next()?)),
            end if end == quote => return Some((value, chars.as_str())),
            plain => value.push(plain),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The exchange that RFC 2831 works through in its section 4.
    const RESPONSE: &str = "charset=utf-8,username=\"chris\",realm=\"elwood.innosoft.com\",\
        nonce=\"OA6MG9tEQGm2hh\",nc=00000001,cnonce=\"OA6MHXh6VqTrRk\",\
        digest-uri=\"imap/elwood.innosoft.com\",response=d388dad90d4bbd760a152321f2143af7,qop=auth";

    fn verify(nonce: &str, response: &str, password: &str) -> Option<Proof> {
        let passwords = BTreeMap::from([("chris".into(), password.into())]);
        Challenge { nonce: nonce.into() }.verify(response.as_bytes(), &passwords)
    }

    #[test]
    fn the_right_password_is_answered_as_the_standard_says() {
        let proof = verify("OA6MG9tEQGm2hh", RESPONSE, "secret").unwrap();
        assert_eq!(proof.user, "chris");
        assert_eq!(proof.answer, "rspauth=ea40f60335c427b5527b84dbabcdfffd");
    }

    #[test]
    fn a_wrong_password_a_replay_and_a_second_name_prove_nothing() {
        assert_eq!(verify("OA6MG9tEQGm2hh", RESPONSE, "other"), None);
        assert_eq!(verify("a later nonce", RESPONSE, "secret"), None);
        assert_eq!(verify("OA6MG9tEQGm2hh", &format!("username=super,{RESPONSE}"), "secret"), None);
    }
}
