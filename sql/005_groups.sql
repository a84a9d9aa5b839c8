-- Ordered groups: members wait in `member` until all are there, then move to `message` together.

-- Why a member cannot join its group: null if it can, and '' if it merely repeats one.
CREATE FUNCTION member_objection(known message_group, of_seq bigint, of_size bigint, content bytea)
RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    digest bytea := known.digests[of_seq];
BEGIN
    IF known.size <> of_size THEN
        RETURN format('x-delay-size is %s, but its group has size %s', of_size, known.size);
    END IF;
    IF digest IS NULL THEN
        SELECT sha256(body) INTO digest FROM member
        WHERE group_name = known.name AND route = known.route AND seq = of_seq;
    END IF;
    RETURN CASE WHEN digest = sha256(content) THEN ''
                WHEN digest IS NOT NULL
                THEN format('its group already has a different member %s', of_seq) END;
END $$;

-- Stores members, and releases the groups that are complete with one fire time and consecutive ids.
-- The daemon leaves `size` ids unused after each member's own. Returns the released messages,
-- without their bodies once those exceed `most_bytes`, and a row with no id for each failure.
CREATE FUNCTION gather_members(
    routes bigint[], fires bigint[], ids bigint[], dues bigint[], receipts bigint[],
    routing_keys bytea[], encoded bytea[], bodies bytea[], names bytea[], seqs bigint[],
    sizes bigint[], timeouts bigint[], memories bigint[], now_ms bigint, most_bytes bigint)
RETURNS SETOF message
LANGUAGE plpgsql AS $$
DECLARE
    r record;
    known message_group;
    objection text;
    present record;
    released message;
BEGIN
    FOR r IN SELECT unnest(routes)::integer AS route, unnest(fires) AS fire_ms, unnest(ids) AS id,
        unnest(dues) AS due_ms, unnest(receipts) AS received_ms,
        unnest(routing_keys) AS routing_key, unnest(encoded) AS properties, unnest(bodies) AS body,
        unnest(names) AS name, unnest(seqs) AS seq, unnest(sizes) AS size
    LOOP
        SELECT * INTO known FROM message_group WHERE name = r.name AND route = r.route;
        objection := NULL;
        IF FOUND AND (known.digests IS NULL OR known.expires_ms > now_ms) THEN
            objection := member_objection(known, r.seq, r.size, r.body);
        ELSE
            INSERT INTO message_group VALUES (now_ms, r.route, r.size, r.name)
            ON CONFLICT (name, route)
            DO UPDATE SET expires_ms = now_ms, size = r.size, digests = NULL;
        END IF;
        IF objection IS NULL THEN
            INSERT INTO member VALUES (r.route, r.seq, r.id, r.fire_ms, r.due_ms, r.received_ms,
                                       r.name, r.routing_key, r.properties, r.body);
        ELSIF objection <> '' THEN
            INSERT INTO failure (route, id, due_ms, received_ms, reason, routing_key, properties,
                                 body)
            VALUES (r.route, r.id, r.due_ms, r.received_ms, objection, r.routing_key, r.properties,
                    r.body);
            released := NULL;
            released.route := r.route;
            RETURN NEXT released;
        END IF;
    END LOOP;

    FOR r IN SELECT route, name, size, min(id) AS least_id, max(id) AS id,
                    max(timeout_ms) AS timeout_ms, max(memory_ms) AS memory_ms
        FROM unnest(routes, names, sizes, ids, timeouts, memories)
            g(route, name, size, id, timeout_ms, memory_ms)
        GROUP BY route, name, size
    LOOP
        SELECT * INTO known FROM message_group WHERE name = r.name AND route = r.route;
        CONTINUE WHEN known.digests IS NOT NULL OR known.size <> r.size;
        SELECT count(*), max(fire_ms) AS fire_ms, max(id) AS id INTO present FROM member
        WHERE group_name = r.name AND route = r.route;
        -- Repeats alone do not put off the time-out.
        CONTINUE WHEN present.id < r.least_id;
        IF present.count < r.size THEN
            UPDATE message_group SET expires_ms = greatest(present.fire_ms, now_ms) + r.timeout_ms
            WHERE name = r.name AND route = r.route;
            CONTINUE;
        END IF;
        UPDATE message_group SET expires_ms = greatest(present.fire_ms, now_ms) + r.memory_ms,
            digests = ARRAY(SELECT sha256(body) FROM member
                            WHERE group_name = r.name AND route = r.route ORDER BY seq)
        WHERE name = r.name AND route = r.route;
        FOR released IN
            WITH moved AS (
                DELETE FROM member WHERE group_name = r.name AND route = r.route RETURNING *)
            INSERT INTO message (route, fire_ms, id, due_ms, received_ms, first_id, last_id,
                                 routing_key, properties, body)
            SELECT route, present.fire_ms, r.id + seq, due_ms, received_ms, id, r.id + r.size,
                   routing_key, properties, body
            FROM moved
            RETURNING *
        LOOP
            most_bytes := most_bytes - octet_length(released.properties)
                - octet_length(released.body) - 256;
            IF most_bytes < 0 THEN
                released.properties := NULL;
                released.body := NULL;
            END IF;
            RETURN NEXT released;
        END LOOP;
    END LOOP;
END $$;

-- Fails a route's incomplete groups that expired from `from_ms` to `through_ms`, a bounded number
-- at a time. Returns how many members that was, and the expiry of the next that is already over.
CREATE FUNCTION expire_groups(of_route bigint, from_ms bigint, through_ms bigint, now_ms bigint,
                              OUT failed_count bigint, OUT next_ms bigint)
LANGUAGE plpgsql AS $$
DECLARE
    expired message_group;
    missing text;
    moved_count bigint;
    budget bigint := 2000;
BEGIN
    failed_count := 0;
    FOR expired IN SELECT * FROM message_group
        WHERE route + 0 = of_route AND digests IS NULL AND expires_ms BETWEEN from_ms AND now_ms
        ORDER BY expires_ms
    LOOP
        IF expired.expires_ms > through_ms OR budget <= 0 THEN
            next_ms := expired.expires_ms;
            RETURN;
        END IF;
        SELECT string_agg(number::text, ', ' ORDER BY number) INTO missing
        FROM (SELECT generate_series(1, expired.size)
              EXCEPT SELECT seq FROM member WHERE group_name = expired.name AND route = of_route
             ) absent(number);
        WITH moved AS (
            DELETE FROM member WHERE group_name = expired.name AND route = of_route RETURNING *
        ), renumbered AS (
            -- The ids are dealt out again in sequence, the order in which a retry sends them.
            SELECT *, (array_agg(id) OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING
                                           AND UNBOUNDED FOLLOWING))[rank() OVER (ORDER BY seq)]
                      AS dealt_id
            FROM moved
        )
        INSERT INTO failure (route, id, first_id, due_ms, received_ms, reason, routing_key,
                             properties, body)
        SELECT route, dealt_id, id, due_ms, received_ms,
               format('incomplete group of %s: missing %s', expired.size, missing), routing_key,
               properties, body
        FROM renumbered;
        GET DIAGNOSTICS moved_count = ROW_COUNT;
        DELETE FROM message_group WHERE name = expired.name AND route = of_route;
        failed_count := failed_count + moved_count;
        budget := budget - moved_count - 10;
    END LOOP;
END $$;
