-- The private tables. Times are epoch milliseconds, and producers' strings are bytes.
-- Indexes on a key or a group lead with it and leave the route out or last, so that no plan can
-- mistake a route's whole backlog for a cheap way to one row.

CREATE TABLE installation (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- The first part of every delayd-id.
    tag text NOT NULL DEFAULT left(gen_random_uuid()::text, 8),
    vhost bytea,
    id_base bigint NOT NULL DEFAULT 0,
    -- Raised with every pause, resume, retirement or purge, to make the daemon read them.
    control_version bigint NOT NULL DEFAULT 0,
    max_delay_ms bigint,
    dedupe_memory_ms bigint
);
INSERT INTO installation DEFAULT VALUES;

-- The active daemon's /status, for delayctl.
CREATE TABLE report (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    reported_at timestamptz NOT NULL,
    status text NOT NULL
);

-- A retired route keeps its row, so that nothing that names its id can be orphaned.
CREATE TABLE route (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    -- Null until a daemon has run the route.
    intake bytea,
    -- Of every priority lane that it has had, since their queues are named after them.
    lane_slots_ms bigint[] NOT NULL DEFAULT '{}',
    state text NOT NULL DEFAULT 'configured' CHECK (state IN ('configured', 'removed', 'retired')),
    paused boolean NOT NULL DEFAULT false
);

-- What the sprint will send. Only the daemon inserts here. See struct message for the columns.
CREATE TABLE message (
    route integer NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    fire_ms bigint NOT NULL,
    id bigint NOT NULL,
    due_ms bigint NOT NULL,
    received_ms bigint NOT NULL,
    first_id bigint,
    last_id bigint,
    recheck_ms bigint,
    claimed boolean NOT NULL DEFAULT false,
    key bytea,
    routing_key bytea NOT NULL,
    properties bytea NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (route, fire_ms, id)
);
CREATE INDEX message_key ON message (key) WHERE key IS NOT NULL;

-- What a node's plugin holds, until the receipt (receipt_ms, receipt_id) comes back.
CREATE TABLE fed (
    receipt_ms bigint NOT NULL,
    receipt_id bigint NOT NULL,
    id bigint NOT NULL,
    fire_ms bigint NOT NULL,
    due_ms bigint NOT NULL,
    received_ms bigint NOT NULL,
    first_id bigint,
    route integer NOT NULL,
    node text NOT NULL,
    routing_key bytea NOT NULL,
    properties bytea NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (receipt_ms, receipt_id, id)
);

-- Route 0 holds what belongs to no known route, such as a damaged bundle.
CREATE TABLE failure (
    route integer NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    id bigint NOT NULL,
    due_ms bigint NOT NULL,
    received_ms bigint NOT NULL,
    failed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    first_id bigint,
    recheck_ms bigint,
    reason text NOT NULL,
    key bytea,
    routing_key bytea NOT NULL,
    properties bytea NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (route, id)
);

-- Everything that does not come through the broker enters here. The content is either encoded
-- `properties`, or `json_headers` and `json_properties`. The daemon reads the headers as it does at
-- an intake, except that `due_ms`, `key` and `action` come from the row. Two actions are private:
-- 'restore' stores the row as it is, whatever its headers say, and 'remember' only notes its key
-- as done.
CREATE TABLE outbox (
    txid xid8 NOT NULL DEFAULT pg_current_xact_id(),
    seq bigint GENERATED ALWAYS AS IDENTITY,
    due_ms bigint NOT NULL,
    received_ms bigint NOT NULL,
    first_id bigint,
    recheck_ms bigint,
    -- For a rescheduled message, what `superseded` would call the row that it came from.
    origin bigint,
    route integer NOT NULL,
    action text CHECK (action IN ('replace', 'if-new', 'done', 'restore', 'remember')),
    key bytea,
    routing_key bytea NOT NULL,
    properties bytea,
    json_headers jsonb,
    json_properties jsonb,
    body bytea NOT NULL,
    PRIMARY KEY (route, txid, seq)
);
CREATE INDEX outbox_key ON outbox (key) WHERE key IS NOT NULL;

-- Rows that a cancel, done or replace could not delete, because they were claimed or a caller's
-- open transaction held them. `id` is a message's id, or an outbox row's origin or negated seq.
CREATE TABLE superseded (
    id bigint PRIMARY KEY,
    route integer NOT NULL,
    key bytea NOT NULL
);

CREATE TABLE finished_key (
    expires_ms bigint NOT NULL,
    route integer NOT NULL,
    done boolean NOT NULL,
    key bytea NOT NULL,
    PRIMARY KEY (key, route)
);
CREATE INDEX finished_key_expiry ON finished_key (expires_ms);

-- `digests`, of the members' bodies, is set when the group is released, to recognise repeats.
CREATE TABLE message_group (
    expires_ms bigint NOT NULL,
    route integer NOT NULL,
    size integer NOT NULL,
    name bytea NOT NULL,
    digests bytea[],
    PRIMARY KEY (name, route)
);
CREATE INDEX message_group_open ON message_group ((route + 0), expires_ms) WHERE digests IS NULL;
CREATE INDEX message_group_expiry ON message_group (expires_ms) WHERE digests IS NOT NULL;

-- The members of groups that are not yet complete.
CREATE TABLE member (
    route integer NOT NULL,
    seq integer NOT NULL,
    id bigint NOT NULL,
    fire_ms bigint NOT NULL,
    due_ms bigint NOT NULL,
    received_ms bigint NOT NULL,
    group_name bytea NOT NULL,
    routing_key bytea NOT NULL,
    properties bytea NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (group_name, route, seq)
);

-- What the tiers and priority lanes hold. Only for counting: no message depends on these rows.
CREATE TABLE bundle (
    id bigint PRIMARY KEY,
    oldest_id bigint NOT NULL,
    returns_ms bigint NOT NULL,
    route integer NOT NULL,
    count integer NOT NULL,
    due_ms bigint[] NOT NULL
);

-- A purge applies to ids up to `last_id`, which is null until the daemon has seen the rule.
-- `swept` says that delayctl has moved the stored messages.
CREATE TABLE purge_rule (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    last_id bigint,
    route integer,
    swept boolean NOT NULL DEFAULT false,
    filter text NOT NULL
);

-- The digests of what first_time() has answered true for.
CREATE TABLE seen (
    expires_ms bigint NOT NULL,
    digest bytea PRIMARY KEY
);
CREATE INDEX seen_expiry ON seen (expires_ms);

-- The digests of imported records' identities.
CREATE TABLE imported (
    digest bytea PRIMARY KEY
);

-- Rows here are short-lived, so vacuum by count and do not spend time compressing them.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{message, fed, outbox, member}'::text[] LOOP
        EXECUTE format('ALTER TABLE %I ALTER body SET STORAGE EXTERNAL,
                            ALTER properties SET STORAGE EXTERNAL,
                            SET (toast_tuple_target = 8160)', name);
    END LOOP;
    FOREACH name IN ARRAY
        '{message, fed, outbox, member, message_group, finished_key, seen, bundle}'::text[]
    LOOP
        -- Truncating takes a lock that would hold up the daemon.
        EXECUTE format('ALTER TABLE %I SET (autovacuum_vacuum_threshold = 10000,
                            autovacuum_vacuum_scale_factor = 0.05,
                            vacuum_truncate = false, toast.vacuum_truncate = false)', name);
    END LOOP;
END $$;
