//! The identities that a connection can prove.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use sha1::{Digest, Sha1};
use treering_format::wire::Code;
use treering_tree::Credentials;

const MAX_IDENTITIES: usize = 1000;
const MAX_USER_LEN: usize = 1024;

/// Takes an `addAuth` request. Any digest password is accepted: a wrong one matches no ACL.
pub(super) fn add(credentials: &mut Credentials, scheme: &[u8], secret: &[u8]) -> Result<(), Code> {
    match scheme {
        b"digest" if user(secret).len() <= MAX_USER_LEN => {
            let hash = BASE64_STANDARD.encode(Sha1::digest(secret));
            let identity = ("digest", [user(secret), b":", hash.as_bytes()].concat());
            if !credentials.identities.contains(&identity) {
                credentials.identities.push(identity);
            }
            if credentials.identities.len() <= MAX_IDENTITIES {
                Ok(())
            } else {
                Err(Code::AuthFailed)
            }
        }
        // The address is known already.
        b"ip" => Ok(()),
        _ => Err(Code::AuthFailed),
    }
}

/// What stands before the colon in a digest secret or identity.
pub(super) fn user(text: &[u8]) -> &[u8] {
    text.split(|&byte| byte == b':').next().unwrap_or_default()
}
