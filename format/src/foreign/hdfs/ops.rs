//! The operations of an edit log, and what their bodies hold.

use Part::*;

/// One stretch of a body. Those with a name are a single field.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Flag(&'static str),
    Byte(&'static str),
    Short(&'static str),
    Int(&'static str),
    Long(&'static str),
    /// A long that tells when the operation happened.
    When(&'static str),
    /// A long that is some other time.
    Time(&'static str),
    /// A 16-bit length and Java's modified UTF-8.
    Text(&'static str),
    /// The same, naming a file or a directory.
    Path(&'static str),
    /// A 32-bit count of paths.
    Sources,
    /// A 32-bit count of blocks, each an id, a length and a generation stamp.
    Blocks,
    /// The same with a vint count, and each length and stamp a vint difference from the last.
    CompactBlocks,
    /// A user and a group with vint lengths, and a mode.
    Permissions,
    /// A 32-bit count of packed entries.
    Acl,
    /// A protobuf message with a path and ACL entries.
    AclMessage,
    /// A protobuf message with extended attributes and perhaps a path.
    XattrMessage,
    RenameOptions,
    /// The client's id and its number for the call.
    Rpc,
    /// A part that is there from this layout on.
    Since(i32, &'static Part),
}

const XATTRS: Part = Since(-57, &XattrMessage);
const SNAPSHOT_ROOT: Part = Path("snapshotroot");
const SNAPSHOT_TIME: Part = Since(-66, &When("mtime"));
const TIMESTAMP: Part = When("timestamp");
const INODE: Part = Long("inodeid");
const PATH: Part = Path("path");
const SRC: Part = Path("src");

const ADD: &[Part] = &[
    INODE,
    PATH,
    Short("replication"),
    When("mtime"),
    Time("atime"),
    Long("blocksize"),
    Blocks,
    Permissions,
    Acl,
    XATTRS,
    Text("client_name"),
    Text("client_machine"),
    Since(-58, &Flag("overwrite")),
    Since(-60, &Byte("storage_policy_id")),
    Since(-64, &Byte("erasure_coding_policy_id")),
    Rpc,
];
/// An add as far as its permissions.
const CLOSE: &[Part] = ADD.split_at(8).0;
const SNAPSHOT: &[Part] = &[SNAPSHOT_ROOT, Text("snapshotname"), SNAPSHOT_TIME, Rpc];

/// By opcode. Those with no parts are not about the namespace, and some of them hold secrets.
#[rustfmt::skip]
pub(super) const OPS: [(&str, &[Part]); 53] = [
    ("OP_ADD", ADD),
    ("OP_RENAME_OLD", &[SRC, Path("dst"), TIMESTAMP, Rpc]),
    ("OP_DELETE", &[PATH, TIMESTAMP, Rpc]),
    ("OP_MKDIR", &[INODE, PATH, TIMESTAMP, Time("atime"), Permissions, Acl, XATTRS]),
    ("OP_SET_REPLICATION", &[PATH, Short("replication")]),
    ("OP_DATANODE_ADD", &[]),
    ("OP_DATANODE_REMOVE", &[]),
    ("OP_SET_PERMISSIONS", &[SRC, Short("mode")]),
    ("OP_SET_OWNER", &[SRC, Text("username"), Text("groupname")]),
    ("OP_CLOSE", CLOSE),
    ("OP_SET_GENSTAMP_V1", &[Long("genstamp")]),
    ("OP_SET_NS_QUOTA", &[SRC, Long("nsquota")]),
    ("OP_CLEAR_NS_QUOTA", &[SRC]),
    ("OP_TIMES", &[PATH, Time("mtime"), Time("atime")]),
    ("OP_SET_QUOTA", &[SRC, Long("nsquota"), Long("dsquota")]),
    ("OP_RENAME", &[SRC, Path("dst"), TIMESTAMP, RenameOptions, Rpc]),
    ("OP_CONCAT_DELETE", &[Path("trg"), Sources, TIMESTAMP, Rpc]),
    ("OP_SYMLINK", &[INODE, PATH, Text("value"), When("mtime"), Time("atime"), Permissions, Rpc]),
    ("OP_GET_DELEGATION_TOKEN", &[]),
    ("OP_RENEW_DELEGATION_TOKEN", &[]),
    ("OP_CANCEL_DELEGATION_TOKEN", &[]),
    ("OP_UPDATE_MASTER_KEY", &[]),
    ("OP_REASSIGN_LEASE", &[Text("leaseholder"), PATH, Text("newholder")]),
    ("OP_END_LOG_SEGMENT", &[]),
    ("OP_START_LOG_SEGMENT", &[]),
    ("OP_UPDATE_BLOCKS", &[PATH, CompactBlocks, Rpc]),
    ("OP_CREATE_SNAPSHOT", SNAPSHOT),
    ("OP_DELETE_SNAPSHOT", SNAPSHOT),
    ("OP_RENAME_SNAPSHOT",
        &[SNAPSHOT_ROOT, Text("snapshotoldname"), Text("snapshotnewname"), SNAPSHOT_TIME, Rpc]),
    ("OP_ALLOW_SNAPSHOT", &[SNAPSHOT_ROOT]),
    ("OP_DISALLOW_SNAPSHOT", &[SNAPSHOT_ROOT]),
    ("OP_SET_GENSTAMP_V2", &[Long("genstampv2")]),
    ("OP_ALLOCATE_BLOCK_ID", &[Long("block_id")]),
    ("OP_ADD_BLOCK", &[PATH, CompactBlocks, Rpc]),
    ("OP_ADD_CACHE_DIRECTIVE", &[]),
    ("OP_REMOVE_CACHE_DIRECTIVE", &[]),
    ("OP_ADD_CACHE_POOL", &[]),
    ("OP_MODIFY_CACHE_POOL", &[]),
    ("OP_REMOVE_CACHE_POOL", &[]),
    ("OP_MODIFY_CACHE_DIRECTIVE", &[]),
    ("OP_SET_ACL", &[AclMessage]),
    ("OP_ROLLING_UPGRADE_START", &[]),
    ("OP_ROLLING_UPGRADE_FINALIZE", &[]),
    ("OP_SET_XATTR", &[XattrMessage, Rpc]),
    ("OP_REMOVE_XATTR", &[XattrMessage, Rpc]),
    ("OP_SET_STORAGE_POLICY", &[PATH, Byte("policyid")]),
    ("OP_TRUNCATE",
        &[SRC, Text("clientname"), Text("clientmachine"), Long("newlength"), TIMESTAMP, CompactBlocks]),
    ("OP_APPEND", &[PATH, Text("client_name"), Text("client_machine"), Flag("newblock"), Rpc]),
    ("OP_SET_QUOTA_BY_STORAGETYPE", &[SRC, Int("storagetype"), Long("dsquota")]),
    ("OP_ADD_ERASURE_CODING_POLICY", &[]),
    ("OP_ENABLE_ERASURE_CODING_POLICY", &[]),
    ("OP_DISABLE_ERASURE_CODING_POLICY", &[]),
    ("OP_REMOVE_ERASURE_CODING_POLICY", &[]),
];

pub(super) fn lookup(opcode: u8) -> (&'static str, &'static [Part]) {
    OPS.get(usize::from(opcode)).copied().unwrap_or(("OP_UNKNOWN", &[]))
}
