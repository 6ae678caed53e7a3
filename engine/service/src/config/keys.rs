//! The keys that a `zoo.cfg` can have, so that a slip of the pen is told from a key with no effect.

/// Those that protect something. A key that is nearly one of these stops the start.
const GUARDS: &str = "secureClientPort secureClientPortAddress clientPortAddress \
    ssl.clientAuth ssl.enabledProtocols ssl.ciphersuites ssl.crl ssl.ocsp \
    ssl.clientHostnameVerification enforce.auth.enabled enforce.auth.schemes \
    sessionRequireClientSASLAuth requireClientAuthScheme java.security.auth.login.config \
    DigestAuthenticationProvider.enabled audit.enable acl.guardExists sslQuorum standby.of";

/// The others that are read, given the right company.
const READ: &str = "dataDir dataLogDir clientPort maxClientCnxns maxCnxns jute.maxbuffer tickTime \
    minSessionTimeout maxSessionTimeout extendedTypesEnabled enforceQuota \
    znode.container.checkIntervalMs 4lw.commands.whitelist snapCount snapshot.logBytes \
    snapshot.ageMs autopurge.snapRetainCount autopurge.purgeInterval log.segmentBytes \
    log.segmentEntries log.segmentAgeMs log.io scrub.intervalMs dynamicConfigFile \
    client.portUnification client.certReload ssl.protocol ssl.authProvider \
    route.secret route.secretFile \
    ssl.context.supplier.class ssl.keyStore.location ssl.keyStore.password \
    ssl.keyStore.passwordPath ssl.keyStore.type ssl.trustStore.location ssl.trustStore.password \
    ssl.trustStore.passwordPath ssl.trustStore.type sasl.serverconfig allowSaslFailedClients \
    superUser SASLAuthenticationProvider.superPassword X509AuthenticationProvider.superUser \
    DigestAuthenticationProvider.superDigest DigestAuthenticationProvider.digestAlg skipACL \
    ensembleAuthName initLimit syncLimit standaloneEnabled reconfigEnabled quorumListenOnAllIPs \
    readonlymode.enabled quorum.secret quorum.secretFile admin.enableServer \
    admin.serverAddress admin.serverPort admin.tokenFile standby.dataLogDir standby.tokenFile \
    standby.turnAwayWriters";

/// ZooKeeper's others. Most tune parts that treering does not have.
const IDLE: &str = "electionAlg cnxTimeout quorumCnxnTimeoutMs leaderServes \
    peerType observerMasterPort syncEnabled \
    connectToLearnerMasterLimit maxTimeToWaitForEpoch electionPortBindRetry tcpKeepAlive \
    clientTcpKeepAlive clientPortListenBacklog serverCnxnFactory globalOutstandingLimit \
    preAllocSize commitLogCount snapSizeLimitInKb txnLogSizeLimitInKb snapshotSizeFactor forceSync \
    fsync.warningthresholdms flushDelay maxWriteQueuePollTime maxBatchSize maxResponseCacheSize \
    maxGetChildrenResponseCacheSize emulate353TTLNodes watchManagerName watcherCleanThreadsNum \
    watcherCleanThreshold watcherCleanIntervalInSeconds maxInProcessingDeadWatchers \
    bitHashCacheSize connectionMaxTokens connectionTokenFillTime connectionTokenFillCount \
    connectionFreezeTime connectionDropIncrease connectionDropDecrease connectionDecreaseRatio \
    requestThrottleLimit requestThrottleStallTime requestThrottleDropStale \
    requestStaleLatencyCheck requestStaleConnectionCheck throttledOpWaitTime \
    advancedFlowControlEnabled enableEagerACLCheck maxConcurrentSnapSyncs maxConcurrentDiffSyncs \
    digest.enabled snapshot.compression.method snapshot.trust.empty audit.impl.class \
    largeRequestMaxBytes largeRequestThreshold outstandingHandshake.limit \
    serializeLastProcessedZxid.enabled localSessionsEnabled localSessionsUpgradingEnabled \
    jute.maxbuffer.extrasize znode.container.maxPerMinute \
    znode.container.maxNeverUsedIntervalMs jaasLoginRenew fips-mode portUnification \
    sslQuorumReloadCertFiles ssl.hostnameVerification ssl.handshakeDetectionTimeoutMillis \
    ssl.sslProvider IPAuthenticationProvider.usexforwardedfor oraclePath \
    forward_learner_requests_to_commit_processor_disabled datadir.autocreate db.autocreate";

/// So are all the keys that start like this, in lower case.
const IDLE_FAMILIES: &str = "admin. metricsprovider. quorum. ssl.quorum. group. weight. server. \
    observer. learner. leader. follower. fastleader. multiaddress. nio. netty. commitprocessor. \
    messagetracker. kerberos. connection_throttle_ request_throttler.";

pub(super) enum Standing {
    Known,
    Like(&'static str),
    LikeGuard(&'static str),
    Unknown,
}

pub(super) fn standing(key: &str) -> Standing {
    let key = key.to_lowercase();
    let all = [GUARDS, READ, IDLE].into_iter().flat_map(str::split_whitespace);
    let distances = all.map(|known| (strsim::osa_distance(&key, &known.to_lowercase()), known));
    let (distance, nearest) = distances.min_by_key(|&(distance, _)| distance).unwrap_or_default();
    if distance == 0 || IDLE_FAMILIES.split_whitespace().any(|start| key.starts_with(start)) {
        return Standing::Known;
    }
    let is_meant =
        |&guard: &&str| (guard == nearest && distance <= 2) || key.contains(&guard.to_lowercase());
    match GUARDS.split_whitespace().find(is_meant) {
        Some(guard) => Standing::LikeGuard(guard),
        None if distance <= key.len().div_ceil(2).min(6) => Standing::Like(nearest),
        None => Standing::Unknown,
    }
}
