-- Messages that were not delivered, news from the outbox, and forgetting.

-- Moves each message, with the rest of its group up to `last_id`, to a later fire time or, given a
-- reason, to the failed list. Returns those that it could not lock.
CREATE FUNCTION postpone_or_fail(of_route bigint, fires bigint[], ids bigint[], last_ids bigint[],
                                 new_attempts bigint[], next_fires bigint[], reasons text[])
RETURNS TABLE (busy_fire_ms bigint, busy_id bigint)
LANGUAGE plpgsql AS $$
DECLARE
    r record;
    places tid[];
BEGIN
    FOR r IN SELECT * FROM unnest(fires, ids, last_ids, new_attempts, next_fires, reasons)
        g(fire_ms, id, last_id, attempts, next_ms, reason)
    LOOP
        places := ARRAY(
            SELECT ctid FROM message
            WHERE route = of_route AND fire_ms = r.fire_ms AND id BETWEEN r.id AND r.last_id
            FOR UPDATE SKIP LOCKED);
        IF places = '{}' THEN
            RETURN QUERY SELECT fire_ms, id FROM message
                WHERE route = of_route AND fire_ms = r.fire_ms AND id = r.id;
        ELSIF r.reason IS NULL THEN
            UPDATE message SET fire_ms = r.next_ms, claimed = false,
                attempts = CASE WHEN id = r.id THEN r.attempts ELSE attempts END
            WHERE ctid = ANY (places);
        ELSE
            WITH moved AS (DELETE FROM message WHERE ctid = ANY (places) RETURNING *)
            INSERT INTO failure (route, attempts, id, due_ms, received_ms, first_id, recheck_ms,
                                 reason, key, routing_key, properties, body)
            SELECT route, CASE WHEN id = r.id THEN r.attempts ELSE attempts END, id, due_ms,
                   received_ms, first_id, recheck_ms,
                   CASE WHEN id = r.id THEN '' ELSE 'an earlier member of its group failed: ' END
                       || r.reason,
                   key, routing_key, properties, body
            FROM moved
            ON CONFLICT DO NOTHING;
        END IF;
    END LOOP;
END $$;

-- The oldest transaction that has put a row for the route in the outbox and committed between two
-- snapshots. It looks only where such rows can be, never at deleted or uncommitted ones before them.
CREATE FUNCTION outbox_news(of_route integer, before pg_snapshot, after pg_snapshot) RETURNS xid8
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        (SELECT x FROM pg_snapshot_xip(before) x
         WHERE CASE WHEN pg_visible_in_snapshot(x, after)
                    THEN EXISTS (SELECT FROM outbox WHERE route = of_route AND txid = x OFFSET 0) END
         ORDER BY x LIMIT 1),
        (SELECT txid FROM outbox
         WHERE route = of_route AND txid >= pg_snapshot_xmax(before)
             AND txid < pg_snapshot_xmax(after)
         ORDER BY txid LIMIT 1));
END $$;

-- One bounded step of deleting what expired from `from_ms` on. Returns where the next step starts,
-- so that deleted rows which an old snapshot keeps in the indexes are passed only once.
CREATE FUNCTION forget_expired(from_ms bigint, now_ms bigint, most bigint) RETURNS bigint
LANGUAGE sql AS $$
    WITH keys AS (
        DELETE FROM finished_key WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM finished_key WHERE expires_ms BETWEEN from_ms AND now_ms
            ORDER BY expires_ms LIMIT most))
        RETURNING expires_ms
    ), groups AS (
        DELETE FROM message_group WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM message_group
            WHERE digests IS NOT NULL AND expires_ms BETWEEN from_ms AND now_ms
            ORDER BY expires_ms LIMIT most))
        RETURNING expires_ms
    ), fingerprints AS (
        DELETE FROM seen WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM seen WHERE expires_ms BETWEEN from_ms AND now_ms
            ORDER BY expires_ms LIMIT most FOR UPDATE SKIP LOCKED))
        RETURNING expires_ms
    )
    SELECT least(now_ms,
                 (SELECT max(expires_ms) FROM keys HAVING count(*) = most),
                 (SELECT max(expires_ms) FROM groups HAVING count(*) = most),
                 (SELECT max(expires_ms) FROM fingerprints HAVING count(*) = most))
$$;
