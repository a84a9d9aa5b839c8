-- Who is active, which routes exist, and purges.

-- With the database, this pair is the key of the active daemon's advisory lock.
CREATE VIEW lock_key AS
SELECT 1684368505 AS class, 'installation'::regclass::oid::integer AS object;

-- A daemon that has had to stand by shows it with a shared lock, of the class before.
CREATE VIEW daemon_lock AS
SELECT l.pid, l.classid = k.class::oid AS leads
FROM pg_locks l
JOIN lock_key k ON l.classid IN (k.class::oid, (k.class - 1)::oid) AND l.objid = k.object::oid
WHERE l.locktype = 'advisory' AND l.objsubid = 2 AND l.granted
    AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database());

CREATE VIEW lock_holder AS
SELECT pid FROM daemon_lock WHERE leads;

-- The server's idle time-outs miss a daemon that fell silent in the middle of a request, so a
-- standby ends that session itself.
CREATE FUNCTION try_to_lead(silence_ms bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT pg_try_advisory_lock(class, object) FROM lock_key) THEN
        RETURN true;
    END IF;
    PERFORM pg_try_advisory_lock_shared(class - 1, object) FROM lock_key;
    PERFORM pg_terminate_backend(a.pid)
    FROM lock_holder h, pg_stat_get_activity(h.pid) a
    WHERE a.usesysid = (SELECT oid FROM pg_roles WHERE rolname = current_user)
        AND a.wait_event_type = 'Client'
        AND epoch_ms(clock_timestamp()) - epoch_ms(a.state_change) > silence_ms;
    RETURN false;
END $$;

-- A number above every id so far. The clock keeps that true even after a restore from backup.
CREATE FUNCTION reserve_ids() RETURNS bigint
LANGUAGE sql AS $$
    UPDATE installation
    SET id_base = greatest(id_base + (1::bigint << 36), epoch_ms(clock_timestamp()) << 20)
    RETURNING id_base
$$;

-- Makes the routes and limits of a configuration known. Only the active daemon, whose file is the
-- one in force, passes `intakes`: that also replaces the limits and marks other routes removed.
CREATE FUNCTION register(names text[], intakes bytea[], new_max_delay_ms bigint,
                         new_dedupe_memory_ms bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE installation
    SET max_delay_ms = new_max_delay_ms, dedupe_memory_ms = new_dedupe_memory_ms
    WHERE intakes IS NOT NULL OR max_delay_ms IS NULL;

    INSERT INTO route (name)
    SELECT * FROM unnest(names) n(name)
    WHERE NOT EXISTS (SELECT FROM route r WHERE r.name = n.name)
    ON CONFLICT DO NOTHING;

    UPDATE route r SET state = 'configured', intake = coalesce(n.intake, r.intake)
    FROM unnest(names, intakes) n(name, intake)
    WHERE r.name = n.name AND (intakes IS NOT NULL OR r.state = 'retired')
        AND (r.state, r.intake) IS DISTINCT FROM ('configured', n.intake);

    UPDATE route SET state = 'removed'
    WHERE intakes IS NOT NULL AND state = 'configured' AND name <> ALL (names);
$$;

-- The rule's `last_id`, or null while an active daemon has yet to see it. Call it outside any
-- longer transaction, since no daemon can become active until that ends.
CREATE FUNCTION purge_rule_bound(rule_id bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT pg_try_advisory_xact_lock(class, object) FROM lock_key) THEN
        UPDATE purge_rule SET last_id = reserve_ids() WHERE id = rule_id AND last_id IS NULL;
    END IF;
    RETURN (SELECT last_id FROM purge_rule WHERE id = rule_id);
END $$;
