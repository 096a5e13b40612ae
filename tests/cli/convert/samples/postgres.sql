--
-- PostgreSQL database dump
--
\restrict abc123
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
CREATE EXTENSION IF NOT EXISTS citext WITH SCHEMA public;
CREATE TYPE public.address AS (
	city text,
	zip integer
);
CREATE DOMAIN public.email AS character varying(200) NOT NULL
	CONSTRAINT email_check CHECK (((VALUE)::text ~ '@'::text));
CREATE TYPE public.mood AS ENUM ('sad', 'ok');
CREATE FUNCTION public.touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
CREATE TABLE not_real (a int); RETURN NEW; END $$;

CREATE TABLE public.customers (
    id bigint NOT NULL,
    "FullName" text NOT NULL COLLATE pg_catalog."C",
    mail public.email,
    nick public.citext,
    home public.address,
    mood public.mood,
    flags bit varying(5),
    tags character varying(20)[] DEFAULT '{}'::character varying[],
    joined timestamp(3) with time zone DEFAULT now() NOT NULL,
    "order" smallint,
    CONSTRAINT customers_check CHECK (("FullName" IS NFC NORMALIZED)) NO INHERIT
)
WITH (fillfactor='70');
ALTER TABLE ONLY public.customers ALTER COLUMN nick SET STATISTICS 5;
ALTER TABLE public.customers OWNER TO postgres;
COMMENT ON TABLE public.customers IS 'People who buy; it''s "all" of them';
COMMENT ON COLUMN public.customers."FullName" IS 'First
and last, as in café';

CREATE TABLE public.orders (
    id bigint NOT NULL,
    placed timestamp without time zone NOT NULL,
    total numeric(12,2),
    tax numeric(12,2) GENERATED ALWAYS AS ((total * 0.2)) STORED,
    extra jsonb
)
PARTITION BY RANGE (placed);
ALTER TABLE public.orders ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.orders_id_seq
    START WITH 1
);
CREATE TABLE public.orders_rest (
    id bigint NOT NULL
);
CREATE VIEW public.big AS SELECT id FROM public.orders;
COMMENT ON COLUMN public.big.id IS 'Of a view';
CREATE UNLOGGED TABLE audit.log (
    at time without time zone
);
CREATE TABLE audit.login (
    who text
)
INHERITS (audit.log);
ALTER TABLE ONLY audit.login ALTER COLUMN at SET NOT NULL;
ALTER TABLE ONLY public.orders ATTACH PARTITION public.orders_rest DEFAULT;
ALTER TABLE ONLY public.customers ALTER COLUMN id SET DEFAULT nextval('public.customers_id_seq'::regclass);

COPY public.customers (id, "FullName") FROM stdin;
1	O'Neil; CREATE TABLE x (
\.

ALTER TABLE ONLY public.customers
    ADD CONSTRAINT customers_pkey PRIMARY KEY (id) INCLUDE (nick) WITH (fillfactor='80') DEFERRABLE;
ALTER TABLE public.orders
    ADD CONSTRAINT positive CHECK ((total IS NOT NULL)) NOT VALID;
\unrestrict abc123
