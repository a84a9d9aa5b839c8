-- The daemon's side of keys. It never waits for a row: what it cannot lock, it notes or reports.
--
-- Here and in the daemon's other statements, rows are reached one at a time through an index, by a
-- subquery that the planner cannot turn into a join. A plan made while a table was empty then
-- still works when it has grown to millions.

CREATE FUNCTION remember_done(of_route integer, of_key bytea, until_ms bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO finished_key VALUES (until_ms, of_route, true, of_key)
    ON CONFLICT (key, route) DO UPDATE SET expires_ms = until_ms, done = true;
END $$;

-- Removes what a replace, cancel or done supersedes, and returns the positions of stored messages.
-- A stored message still counts as such while `reschedule` has it in the outbox. For a header, so
-- does all that SQL committed before the header was read.
CREATE FUNCTION withdraw(of_route integer, of_key bytea, from_header boolean, until_ms bigint)
RETURNS TABLE (gone_fire_ms bigint, gone_id bigint)
LANGUAGE plpgsql AS $$
DECLARE
    earlier record;
BEGIN
    -- One snapshot of both tables, or a `reschedule` could carry the message past this.
    FOR earlier IN
        SELECT ctid, fire_ms, id, NULL AS action FROM message
        WHERE key = of_key AND route + 0 = of_route
        UNION ALL
        SELECT ctid, NULL, coalesce(origin, -seq), action FROM outbox
        WHERE key = of_key AND route + 0 = of_route
            AND (from_header OR action = 'restore' AND origin IS NOT NULL)
    LOOP
        IF earlier.action IN ('done', 'remember') THEN
            PERFORM remember_done(of_route, of_key, until_ms);
        END IF;
        IF earlier.fire_ms IS NULL THEN
            DELETE FROM outbox WHERE ctid = (
                SELECT ctid FROM outbox WHERE ctid = earlier.ctid FOR UPDATE SKIP LOCKED);
        ELSE
            DELETE FROM message WHERE ctid = (
                SELECT ctid FROM message WHERE ctid = earlier.ctid AND NOT claimed
                FOR UPDATE SKIP LOCKED);
        END IF;
        IF NOT FOUND THEN
            INSERT INTO superseded VALUES (earlier.id, of_route, of_key) ON CONFLICT DO NOTHING;
        ELSIF earlier.fire_ms IS NOT NULL THEN
            gone_fire_ms := earlier.fire_ms;
            gone_id := earlier.id;
            RETURN NEXT;
        END IF;
    END LOOP;
END $$;

-- Takes a row out of the outbox. Its action, or 'gone', or 'aside' if a caller holds it.
CREATE FUNCTION take_waiting(of_route integer, of_txid xid8, of_seq bigint) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    taken record;
BEGIN
    DELETE FROM outbox WHERE ctid = (
        SELECT ctid FROM outbox WHERE route = of_route AND txid = of_txid AND seq = of_seq
        FOR UPDATE SKIP LOCKED)
    RETURNING coalesce(action, 'replace') AS action, coalesce(origin, -seq) AS id INTO taken;
    IF NOT FOUND THEN
        PERFORM FROM outbox WHERE route = of_route AND txid = of_txid AND seq = of_seq;
        RETURN CASE WHEN FOUND THEN 'aside' ELSE 'gone' END;
    END IF;
    DELETE FROM superseded WHERE id = taken.id;
    RETURN CASE WHEN FOUND THEN 'gone' ELSE taken.action END;
END $$;

-- Whether a message that asks for `if-new`, or for rechecks, is to be left out.
CREATE FUNCTION is_redundant(of_route integer, of_key bytea, if_new boolean, from_header boolean,
                             now_ms bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM finished_key WHERE key = of_key AND route = of_route
                   AND expires_ms + 0 > now_ms AND (done OR if_new))
        OR if_new AND (
            EXISTS (SELECT FROM message WHERE key = of_key AND route + 0 = of_route
                    AND NOT is_superseded(id))
            OR EXISTS (SELECT FROM outbox WHERE key = of_key AND route + 0 = of_route
                       AND (from_header OR action = 'restore')
                       AND NOT is_superseded(coalesce(origin, -seq))))
        OR EXISTS (SELECT FROM outbox WHERE key = of_key AND route + 0 = of_route
                   AND action = 'remember');
END $$;

-- Applies keyed messages and actions in order. Those with a `seq` come from the outbox. Reports
-- each that was not stored, as 'left', 'aside' or, if it came with a reason, 'failed'; and each
-- stored message that was 'withdrawn'.
CREATE FUNCTION apply_keyed(
    routes bigint[], fires bigint[], ids bigint[], dues bigint[], receipts bigint[],
    routing_keys bytea[], encoded bytea[], bodies bytea[], first_ids bigint[], rechecks bigint[],
    keys bytea[], actions text[], txids bigint[], seqs bigint[], memories bigint[], reasons text[],
    now_ms bigint)
RETURNS TABLE (outcome text, of_route bigint, of_fire_ms bigint, of_id bigint, why text)
LANGUAGE plpgsql AS $$
DECLARE
    r record;
    wanted text;
BEGIN
    -- Most keys are new and come once, and those are stored all together.
    FOR r IN
        WITH given AS (
            SELECT unnest(routes)::integer AS route, unnest(fires) AS fire_ms, unnest(ids) AS id,
                   unnest(dues) AS due_ms, unnest(receipts) AS received_ms,
                   unnest(routing_keys) AS routing_key, unnest(encoded) AS properties,
                   unnest(bodies) AS body, unnest(first_ids) AS first_id,
                   unnest(rechecks) AS recheck_ms, unnest(keys) AS key, unnest(actions) AS action,
                   unnest(txids) AS txid, unnest(seqs) AS seq, unnest(memories) AS memory_ms,
                   unnest(reasons) AS reason
        ), judged AS MATERIALIZED (
            SELECT g.*, g.seq IS NULL AND g.action IN ('replace', 'if-new')
                AND g.key NOT IN (SELECT k FROM unnest(keys) k GROUP BY k HAVING count(*) > 1)
                AND NOT EXISTS (SELECT FROM message m WHERE m.key = g.key OFFSET 0)
                AND NOT EXISTS (SELECT FROM outbox o WHERE o.key = g.key OFFSET 0)
                AND (g.action = 'replace' AND g.recheck_ms IS NULL
                     OR NOT EXISTS (SELECT FROM finished_key f WHERE f.key = g.key OFFSET 0))
                AS is_new
            FROM given g
        ), stored AS (
            INSERT INTO message (route, fire_ms, id, due_ms, received_ms, recheck_ms, key,
                                 routing_key, properties, body)
            SELECT route, fire_ms, id, due_ms, received_ms, recheck_ms, key, routing_key,
                   properties, body
            FROM judged WHERE is_new
        )
        SELECT * FROM judged WHERE NOT is_new ORDER BY id
    LOOP
        wanted := r.action;
        IF r.seq IS NOT NULL THEN
            wanted := take_waiting(r.route, r.txid::text::xid8, r.seq);
        END IF;
        IF r.reason IS NOT NULL AND wanted NOT IN ('gone', 'aside') THEN
            wanted := 'failed';
            INSERT INTO failure (route, id, due_ms, received_ms, first_id, reason, key, routing_key,
                                 properties, body)
            VALUES (r.route, r.id, r.due_ms, r.received_ms, r.first_id, r.reason, r.key,
                    r.routing_key, r.properties, r.body);
        END IF;
        IF wanted IN ('replace', 'cancel', 'done') THEN
            RETURN QUERY SELECT 'withdrawn', r.route::bigint, w.*, NULL
                FROM withdraw(r.route, r.key, r.seq IS NULL, now_ms + r.memory_ms) w;
        END IF;
        IF wanted IN ('done', 'remember') THEN
            PERFORM remember_done(r.route, r.key, now_ms + r.memory_ms);
        ELSIF wanted = 'if-new' OR wanted = 'replace' AND r.recheck_ms IS NOT NULL THEN
            IF is_redundant(r.route, r.key, wanted = 'if-new', r.seq IS NULL, now_ms) THEN
                wanted := 'gone';
            END IF;
        END IF;
        IF wanted IN ('replace', 'if-new', 'restore') THEN
            INSERT INTO message (route, fire_ms, id, due_ms, received_ms, first_id, recheck_ms, key,
                                 routing_key, properties, body)
            VALUES (r.route, r.fire_ms, r.id, r.due_ms, r.received_ms, r.first_id, r.recheck_ms,
                    r.key, r.routing_key, r.properties, r.body);
        ELSE
            outcome := CASE WHEN wanted IN ('aside', 'failed') THEN wanted ELSE 'left' END;
            why := r.reason;
            of_route := r.route;
            of_fire_ms := r.fire_ms;
            of_id := r.id;
            RETURN NEXT;
        END IF;
    END LOOP;
END $$;

-- For each id of some runs: the row, locked; or no `place`, and whether someone else holds it.
-- This and the next two are PL/pgSQL for the sake of its cached plans.
CREATE FUNCTION lock_messages(of_route bigint, fires bigint[], firsts bigint[], lasts bigint[])
RETURNS TABLE (fire_ms bigint, id bigint, place tid, claimed boolean, key bytea, busy boolean)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    WITH runs AS MATERIALIZED (
        SELECT unnest(fires) AS fire_ms, unnest(firsts) AS first, unnest(lasts) AS last
    ), held AS MATERIALIZED (
        SELECT m.* FROM runs r, LATERAL (
            SELECT m.fire_ms, m.id, m.ctid AS place, m.claimed, m.key FROM message m
            WHERE m.route = of_route AND m.fire_ms = r.fire_ms AND m.id BETWEEN r.first AND r.last
            OFFSET 0 FOR UPDATE SKIP LOCKED) m
    )
    SELECT h.*, false FROM held h
    UNION ALL
    SELECT p.fire_ms, p.id, NULL, NULL, NULL, EXISTS (
        SELECT FROM message m WHERE m.route = of_route AND m.fire_ms = p.fire_ms AND m.id = p.id
        OFFSET 0)
    FROM (SELECT r.fire_ms, generate_series(r.first, r.last) AS id FROM runs r
          EXCEPT SELECT h.fire_ms, h.id FROM held h) p
    WHERE (SELECT count(*) FROM held) < (SELECT sum(r.last - r.first + 1) FROM runs r);
END $$;

-- Claims keyed messages for sending, and reports the others as 'gone' or 'aside'. A row that was
-- claimed before is sent whatever has happened since, because callers were told that it would be.
CREATE FUNCTION claim(of_route bigint, fires bigint[], firsts bigint[], lasts bigint[])
RETURNS TABLE (outcome text, of_fire_ms bigint, of_id bigint)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    WITH judged AS MATERIALIZED (
        SELECT l.fire_ms, l.id, l.place, CASE
            WHEN l.busy THEN 'aside'
            WHEN l.place IS NULL THEN 'gone'
            WHEN l.claimed THEN 'claimed'
            WHEN EXISTS (SELECT FROM superseded s WHERE s.id = l.id OFFSET 0) THEN 'gone'
            WHEN EXISTS (SELECT FROM outbox o WHERE o.key = l.key AND o.route + 0 = of_route
                         OFFSET 0) THEN 'aside'
            ELSE 'free' END AS verdict
        FROM lock_messages(of_route, fires, firsts, lasts) l
    ), claimed AS (
        UPDATE message SET claimed = true
        WHERE ctid = ANY (ARRAY(SELECT place FROM judged WHERE verdict = 'free'))
    )
    SELECT verdict, fire_ms, id FROM judged WHERE verdict IN ('aside', 'gone');
END $$;

-- Deletes delivered keyed messages and remembers their keys. Returns those that it could not lock.
CREATE FUNCTION finish_keyed(of_route bigint, fires bigint[], firsts bigint[], lasts bigint[],
                             until_ms bigint)
RETURNS TABLE (busy_fire_ms bigint, busy_id bigint)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    WITH locked AS MATERIALIZED (
        SELECT * FROM lock_messages(of_route, fires, firsts, lasts)
    ), deleted AS (
        DELETE FROM message
        WHERE ctid = ANY (ARRAY(SELECT place FROM locked WHERE place IS NOT NULL))
    ), remembered AS (
        INSERT INTO finished_key
        SELECT DISTINCT ON (key) until_ms, of_route, false, key FROM locked WHERE key IS NOT NULL
        ON CONFLICT (key, route) DO UPDATE SET expires_ms = until_ms
    )
    SELECT fire_ms, id FROM locked WHERE busy;
END $$;

-- Deletes superseded messages that are free at last, and the notes that are no longer needed.
CREATE FUNCTION clear_superseded(most integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    note superseded;
BEGIN
    FOR note IN SELECT * FROM superseded ORDER BY id LIMIT most LOOP
        DELETE FROM message WHERE ctid = (
            SELECT ctid FROM message WHERE key = note.key AND id + 0 = note.id AND NOT claimed
            LIMIT 1 FOR UPDATE SKIP LOCKED);
        DELETE FROM superseded WHERE id = note.id
            AND NOT EXISTS (SELECT FROM message m WHERE m.key = note.key AND m.id + 0 = note.id)
            AND NOT EXISTS (SELECT FROM outbox o WHERE o.key = note.key
                            AND coalesce(o.origin, -o.seq) = note.id);
    END LOOP;
END $$;
