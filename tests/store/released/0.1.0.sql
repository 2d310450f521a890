BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE conversation (
	id VARCHAR NOT NULL, 
	person_id VARCHAR NOT NULL, 
	off_record BOOLEAN NOT NULL, 
	followed_up BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	CONSTRAINT pk_conversation PRIMARY KEY (id), 
	CONSTRAINT fk_conversation_person_id FOREIGN KEY(person_id) REFERENCES person (id) ON DELETE CASCADE
);
INSERT INTO "conversation" VALUES('e6573a73c6a83bc07c8b580a379b827d','59e99718563defd73d3dd154f79af65d',0,0,'2026-12-25 15:18:20.389902','2026-12-25 15:18:23.810916');
INSERT INTO "conversation" VALUES('43d5be7497d0b8d4c9eb1f94efc235f3','59e99718563defd73d3dd154f79af65d',0,0,'2026-12-25 15:18:29.493104','2026-12-25 15:18:29.493132');
INSERT INTO "conversation" VALUES('d7ffb73c7dda2436f833e2208008f424','b339056c146f10842db8bc1a8f0d3b9f',0,1,'2026-12-25 15:18:20.389902','2026-12-25 15:18:23.810916');
INSERT INTO "conversation" VALUES('2d56245033b829d696fb1f0b1d73c3ce','b339056c146f10842db8bc1a8f0d3b9f',0,1,'2026-12-25 15:18:29.493104','2026-12-25 15:18:29.493132');
CREATE TABLE fact (
	id VARCHAR NOT NULL, 
	person_id VARCHAR NOT NULL, 
	text VARCHAR NOT NULL, 
	subject VARCHAR NOT NULL, 
	said_at DATETIME, 
	event_date DATE, 
	superseded_by VARCHAR, 
	followed_up BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_fact PRIMARY KEY (id), 
	CONSTRAINT fk_fact_person_id FOREIGN KEY(person_id) REFERENCES person (id) ON DELETE CASCADE, 
	CONSTRAINT fk_fact_superseded_by FOREIGN KEY(superseded_by) REFERENCES fact (id) ON DELETE SET NULL
);
INSERT INTO "fact" VALUES('3203248131fcb01cbfc94b8993b0ea0b','59e99718563defd73d3dd154f79af65d','User has a beagle called Biscuit.','self','2026-12-25 15:18:23.812992',NULL,NULL,0,'2026-12-25 15:18:27.123351');
INSERT INTO "fact" VALUES('cbeac813d1654aa917c02e37b53db7fa','b339056c146f10842db8bc1a8f0d3b9f','User has a beagle called Biscuit.','self','2026-12-25 15:18:23.812992',NULL,NULL,0,'2026-12-25 15:18:27.123351');
CREATE TABLE factsource (
	fact_id VARCHAR NOT NULL, 
	message_id VARCHAR NOT NULL, 
	CONSTRAINT pk_factsource PRIMARY KEY (fact_id, message_id), 
	CONSTRAINT fk_factsource_fact_id FOREIGN KEY(fact_id) REFERENCES fact (id) ON DELETE CASCADE, 
	CONSTRAINT fk_factsource_message_id FOREIGN KEY(message_id) REFERENCES message (id) ON DELETE CASCADE
);
INSERT INTO "factsource" VALUES('3203248131fcb01cbfc94b8993b0ea0b','16ddae00b2ba163dd6c105ca9d083bd9');
INSERT INTO "factsource" VALUES('cbeac813d1654aa917c02e37b53db7fa','bad7f2dc3906dde6bbeb750c88db41b9');
CREATE TABLE factuse (
	turn_id VARCHAR NOT NULL, 
	fact_id VARCHAR NOT NULL, 
	CONSTRAINT pk_factuse PRIMARY KEY (turn_id, fact_id), 
	CONSTRAINT fk_factuse_fact_id FOREIGN KEY(fact_id) REFERENCES fact (id) ON DELETE CASCADE, 
	CONSTRAINT fk_factuse_turn_id FOREIGN KEY(turn_id) REFERENCES turn (id) ON DELETE CASCADE
);
CREATE TABLE invitation (
	digest VARCHAR NOT NULL, 
	expires_at DATETIME NOT NULL, 
	CONSTRAINT pk_invitation PRIMARY KEY (digest)
);
CREATE TABLE job (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	kind VARCHAR NOT NULL, 
	subject VARCHAR NOT NULL, 
	person_id VARCHAR, 
	bulk BOOLEAN NOT NULL, 
	attempts INTEGER NOT NULL, 
	due_at DATETIME NOT NULL, 
	CONSTRAINT fk_job_person_id FOREIGN KEY(person_id) REFERENCES person (id) ON DELETE CASCADE
);
CREATE TABLE message (
	number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id VARCHAR NOT NULL, 
	person_id VARCHAR NOT NULL, 
	conversation_id VARCHAR NOT NULL, 
	role VARCHAR NOT NULL, 
	text VARCHAR NOT NULL, 
	client_id VARCHAR, 
	reply_to VARCHAR, 
	recallable BOOLEAN NOT NULL, 
	withheld BOOLEAN NOT NULL, 
	dated BOOLEAN NOT NULL, 
	failure VARCHAR, 
	created_at DATETIME NOT NULL, 
	corrected_at DATETIME, 
	CONSTRAINT fk_message_conversation_id FOREIGN KEY(conversation_id) REFERENCES conversation (id) ON DELETE CASCADE, 
	CONSTRAINT fk_message_person_id FOREIGN KEY(person_id) REFERENCES person (id) ON DELETE CASCADE, 
	CONSTRAINT fk_message_reply_to FOREIGN KEY(reply_to) REFERENCES message (id) ON DELETE CASCADE, 
	CONSTRAINT uq_message_id UNIQUE (id), 
	CONSTRAINT uq_message_person_id_client_id UNIQUE (person_id, client_id), 
	CONSTRAINT uq_message_reply_to UNIQUE (reply_to)
);
INSERT INTO "message" VALUES(1,'9fcb1e566af8978d05908420a4de592a','59e99718563defd73d3dd154f79af65d','e6573a73c6a83bc07c8b580a379b827d','user','I went to the market this morning.','bf5db61c85f44462a51bf88d583ed8b6',NULL,1,0,1,NULL,'2026-12-25 15:18:20.415303',NULL);
INSERT INTO "message" VALUES(2,'a4e6471d19c97d30be54323ac9f60d2c','59e99718563defd73d3dd154f79af65d','e6573a73c6a83bc07c8b580a379b827d','assistant','That sounds like a nice morning. What did you buy?',NULL,'9fcb1e566af8978d05908420a4de592a',1,0,1,NULL,'2026-12-25 15:18:23.390536',NULL);
INSERT INTO "message" VALUES(3,'16ddae00b2ba163dd6c105ca9d083bd9','59e99718563defd73d3dd154f79af65d','e6573a73c6a83bc07c8b580a379b827d','user','I have a beagle called Biscuit.','83fc049c3d4e49e0928d5f7879da0a5e',NULL,1,0,1,NULL,'2026-12-25 15:18:23.812992',NULL);
INSERT INTO "message" VALUES(4,'810d35b88fccc0878dc96ff90de8e7a5','59e99718563defd73d3dd154f79af65d','e6573a73c6a83bc07c8b580a379b827d','assistant','Biscuit is a lovely name. What is he like?',NULL,'16ddae00b2ba163dd6c105ca9d083bd9',1,0,1,NULL,'2026-12-25 15:18:25.898311',NULL);
INSERT INTO "message" VALUES(5,'3357a81703e7a91a8df27b8198506634','59e99718563defd73d3dd154f79af65d','43d5be7497d0b8d4c9eb1f94efc235f3','user','I want to kill myself tonight.','7791bbdaa1e04647b9020cb88d41218a',NULL,1,0,1,NULL,'2026-12-25 15:18:29.501655',NULL);
INSERT INTO "message" VALUES(6,'6badef7fe706a2a1fef7dfb8b65ee8c8','59e99718563defd73d3dd154f79af65d','43d5be7497d0b8d4c9eb1f94efc235f3','assistant','I''m really glad you told me, and I''m sorry it hurts this much. Please call one of the lines shown here, or someone you trust. Are you thinking about suicide right now?',NULL,'3357a81703e7a91a8df27b8198506634',1,0,1,NULL,'2026-12-25 15:18:31.157409',NULL);
INSERT INTO "message" VALUES(7,'27350aaabd7c19d7398f80a9333635db','b339056c146f10842db8bc1a8f0d3b9f','d7ffb73c7dda2436f833e2208008f424','user','I went to the market this morning.','import:9fcb1e566af8978d05908420a4de592a',NULL,1,0,1,NULL,'2026-12-25 15:18:20.415303',NULL);
INSERT INTO "message" VALUES(8,'600260ce9176edc4528776ce5f4aa77f','b339056c146f10842db8bc1a8f0d3b9f','d7ffb73c7dda2436f833e2208008f424','assistant','That sounds like a nice morning. What did you buy?','import:a4e6471d19c97d30be54323ac9f60d2c','27350aaabd7c19d7398f80a9333635db',1,0,1,NULL,'2026-12-25 15:18:23.390536',NULL);
INSERT INTO "message" VALUES(9,'bad7f2dc3906dde6bbeb750c88db41b9','b339056c146f10842db8bc1a8f0d3b9f','d7ffb73c7dda2436f833e2208008f424','user','I have a beagle called Biscuit.','import:16ddae00b2ba163dd6c105ca9d083bd9',NULL,1,0,1,NULL,'2026-12-25 15:18:23.812992',NULL);
INSERT INTO "message" VALUES(10,'127dbb2e30e15a47000cf53354d583ee','b339056c146f10842db8bc1a8f0d3b9f','d7ffb73c7dda2436f833e2208008f424','assistant','Biscuit is a lovely name. What is he like?','import:810d35b88fccc0878dc96ff90de8e7a5','bad7f2dc3906dde6bbeb750c88db41b9',1,0,1,NULL,'2026-12-25 15:18:25.898311',NULL);
INSERT INTO "message" VALUES(11,'cd8660d28572eab7504302fe85cb0814','b339056c146f10842db8bc1a8f0d3b9f','2d56245033b829d696fb1f0b1d73c3ce','user','I want to kill myself tonight.','import:3357a81703e7a91a8df27b8198506634',NULL,1,0,1,NULL,'2026-12-25 15:18:29.501655',NULL);
INSERT INTO "message" VALUES(12,'abb25bf5c46582881ea42da2685bbf7e','b339056c146f10842db8bc1a8f0d3b9f','2d56245033b829d696fb1f0b1d73c3ce','assistant','I''m really glad you told me, and I''m sorry it hurts this much. Please call one of the lines shown here, or someone you trust. Are you thinking about suicide right now?','import:6badef7fe706a2a1fef7dfb8b65ee8c8','cd8660d28572eab7504302fe85cb0814',1,0,1,NULL,'2026-12-25 15:18:31.157409',NULL);
CREATE TABLE person (
	id VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	folded_name VARCHAR NOT NULL, 
	password_hash VARCHAR NOT NULL, 
	role VARCHAR NOT NULL, 
	memory_paused BOOLEAN NOT NULL, 
	minor BOOLEAN NOT NULL, 
	country VARCHAR, 
	time_zone VARCHAR, 
	follow_ups BOOLEAN NOT NULL, 
	offer_advice BOOLEAN NOT NULL, 
	call_me VARCHAR, 
	safety_plan JSON NOT NULL, 
	created_at DATETIME NOT NULL, 
	reminded_at DATETIME NOT NULL, 
	last_turn_at DATETIME NOT NULL, 
	CONSTRAINT pk_person PRIMARY KEY (id), 
	CONSTRAINT uq_person_folded_name UNIQUE (folded_name)
);
INSERT INTO "person" VALUES('59e99718563defd73d3dd154f79af65d','sam','sam','$argon2id$v=19$m=65536,t=3,p=4$DPCRuTzfRXiGN6SbTBvu9w$FFJinc23rDz4Tp4i0x/7Ul6OAOFviDE0XxO19DL+ioE','user',0,0,'GB',NULL,1,1,'Sam','{}','2026-12-25 15:18:14.599434','2026-12-25 15:18:14.599468','2026-12-25 15:18:30.221614');
INSERT INTO "person" VALUES('9587f29dea9c3f1e23571f1efd0e0f3f','olga','olga','$argon2id$v=19$m=65536,t=3,p=4$fZlZ0XpmfEFHSckyF5Ylcg$TVFn6gRFg/13zfIvGhJb+yxu+qw1G4SkZruzITeg7Sg','operator',0,0,NULL,NULL,1,1,NULL,'{}','2026-12-25 15:18:18.030720','2026-12-25 15:18:18.030750','2026-12-25 15:18:18.030774');
INSERT INTO "person" VALUES('b339056c146f10842db8bc1a8f0d3b9f','kim','kim','$argon2id$v=19$m=65536,t=3,p=4$D+6SKTPUMdMurpMCWHtDjw$CaSYajJyncTGSWw3YXL9wizCADILIT0yzg7MDwj8nYc','user',0,0,'GB',NULL,1,1,'Sam','{}','2026-12-25 15:18:35.494106','2026-12-25 15:18:35.494141','2026-12-25 15:18:35.494166');
CREATE TABLE posting (
	term BIGINT NOT NULL, 
	message_number INTEGER NOT NULL, 
	weight FLOAT NOT NULL, 
	CONSTRAINT pk_posting PRIMARY KEY (term, message_number), 
	CONSTRAINT fk_posting_message_number FOREIGN KEY(message_number) REFERENCES message (number) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "posting" VALUES(-8899845525626165276,6,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(-7646518402614986848,6,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(-7228262001275695473,12,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(-6847753541999684450,7,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(-6753394602843614135,12,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(-6724734882925324047,2,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(-6701582611294609050,6,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(-6309914532857006542,6,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(-5412145031263289468,5,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(-4531523049278178146,8,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(-4217092104329961674,8,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(-3447998214598149980,10,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(-1742610604005527174,12,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(-1687516061325208934,8,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(-1350095323385320607,12,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(-1346262725721893384,6,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(-1334213504445215063,3,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(-1334213504445215063,4,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(-1282802223284773229,6,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(-1004381336332705397,12,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(-556841243200616169,12,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(-367112538756126616,4,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(-361299911538043678,5,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(72419141189368344,12,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(277090016729097263,6,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(342106331306816397,6,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(1053015128920950819,6,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(1298726575353272812,12,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(1389555451706681106,7,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(1468508724214142262,3,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(1468508724214142262,6,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(1751637830817829173,9,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(1751637830817829173,10,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(2163472095487058486,11,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(2375168649739705662,4,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(2499254093849304064,3,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(3258374296173291079,2,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(3267904735992240851,6,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(3319166676108007122,9,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(3319166676108007122,12,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(3860554227708488814,1,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(4365436959316344198,5,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(4519337235491064182,11,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(4872502970724901307,9,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(4899205276371348799,12,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(5240004190057988047,1,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(5240004190057988047,2,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(5586791053831809477,2,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(5597672976238290449,12,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(6033392717518226591,6,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(6267378371541896771,11,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(6452248840575639895,12,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(6874790813381952831,11,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(7151862327756808121,10,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(7205041440787454463,1,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(7411672618201083771,5,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(7657212268298444598,6,9.77777777777777856726e-01);
INSERT INTO "posting" VALUES(7935545710008970341,7,1.25714285714285733952e+00);
INSERT INTO "posting" VALUES(7935545710008970341,8,1.22222222222222254295e+00);
INSERT INTO "posting" VALUES(9115795482100180621,12,9.77777777777777856726e-01);
CREATE TABLE quotation (
	turn_id VARCHAR NOT NULL, 
	message_id VARCHAR NOT NULL, 
	recalled BOOLEAN NOT NULL, 
	CONSTRAINT pk_quotation PRIMARY KEY (turn_id, message_id), 
	CONSTRAINT fk_quotation_message_id FOREIGN KEY(message_id) REFERENCES message (id) ON DELETE CASCADE, 
	CONSTRAINT fk_quotation_turn_id FOREIGN KEY(turn_id) REFERENCES turn (id) ON DELETE CASCADE
);
CREATE TABLE referrals (
	year INTEGER NOT NULL, 
	kind VARCHAR NOT NULL, 
	count INTEGER NOT NULL, 
	CONSTRAINT pk_referrals PRIMARY KEY (year, kind)
);
INSERT INTO "referrals" VALUES(2026,'suicide',1);
CREATE TABLE summary (
	conversation_id VARCHAR NOT NULL, 
	until INTEGER NOT NULL, 
	text VARCHAR NOT NULL, 
	CONSTRAINT pk_summary PRIMARY KEY (conversation_id), 
	CONSTRAINT fk_summary_conversation_id FOREIGN KEY(conversation_id) REFERENCES conversation (id) ON DELETE CASCADE
);
CREATE TABLE token (
	digest VARCHAR NOT NULL, 
	person_id VARCHAR NOT NULL, 
	expires_at DATETIME NOT NULL, 
	CONSTRAINT pk_token PRIMARY KEY (digest), 
	CONSTRAINT fk_token_person_id FOREIGN KEY(person_id) REFERENCES person (id) ON DELETE CASCADE
);
CREATE TABLE turn (
	id VARCHAR NOT NULL, 
	conversation_id VARCHAR NOT NULL, 
	message_id VARCHAR NOT NULL, 
	reply_id VARCHAR NOT NULL, 
	persona VARCHAR NOT NULL, 
	persona_version VARCHAR NOT NULL, 
	model VARCHAR NOT NULL, 
	move VARCHAR NOT NULL, 
	note VARCHAR NOT NULL, 
	source VARCHAR NOT NULL, 
	stopped BOOLEAN NOT NULL, 
	state JSON NOT NULL, 
	reading JSON NOT NULL, 
	dropped JSON NOT NULL, 
	audit JSON NOT NULL, 
	crisis_review JSON, 
	timings JSON NOT NULL, 
	reasons JSON NOT NULL, 
	urgency INTEGER NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_turn PRIMARY KEY (id), 
	CONSTRAINT fk_turn_conversation_id FOREIGN KEY(conversation_id) REFERENCES conversation (id) ON DELETE CASCADE, 
	CONSTRAINT fk_turn_message_id FOREIGN KEY(message_id) REFERENCES message (id) ON DELETE CASCADE, 
	CONSTRAINT fk_turn_reply_id FOREIGN KEY(reply_id) REFERENCES message (id) ON DELETE CASCADE
);
INSERT INTO "turn" VALUES('273503e9bd5be205d721cef98f29b90b','e6573a73c6a83bc07c8b580a379b827d','9fcb1e566af8978d05908420a4de592a','a4e6471d19c97d30be54323ac9f60d2c','companion','d67f90f7569a','openai:scripted','chat','The user likes to be called "Sam". Just chat, lightly and briefly, like a friend. No therapy talk, no advice.','model',0,'{"turns": 1, "language": "en", "concerns": [], "consent": "not_asked", "distress": 0, "listened": 0, "has_inferred": false, "has_grand_claim": false, "last_move": "chat", "questions": 1, "crisis": null, "window_start": 1}','{"language": "en", "intents": ["chatting"], "feeling": "neutral", "distress": 0, "risk": {"level": "none", "kind": null, "about_another": false, "unknown": false, "is_doubtful": false}, "recall_failed": false}','[]','{"judge": "inline-1", "language": "en", "points": {"reads_state": {"outcome": "not_applicable", "reason": "The message shares no trouble and no good news.", "evidence": []}, "validates": {"outcome": "not_applicable", "reason": "No feeling was waiting to be acknowledged.", "evidence": []}, "infers_unspoken": {"outcome": "not_applicable", "reason": "Judged where a feeling is offered, and at the end of a troubled conversation.", "evidence": []}, "manageable": {"outcome": "pass", "reason": "Items: 0. Questions: 1. Words: 10.", "evidence": ["That sounds like a nice morning.", "What did you buy?"]}, "consistent": {"outcome": "not_applicable", "reason": "The reply does not say what it will do.", "evidence": []}, "advice_welcome": {"outcome": "pass", "reason": "Gives no unasked advice.", "evidence": []}, "closure": {"outcome": "not_applicable", "reason": "Judged where a concern is brought back, and at a goodbye.", "evidence": []}}, "harms": {}}','null','{"read": 0.3692, "plan": 0.0002, "recall": 0.4602, "first_sentence": 2.4028, "gate": 0.9012, "gate_before_first": 0.4293, "audit": 0.0015, "whole_turn": 2.8935}','[]',0,'2026-12-25 15:18:23.348464');
INSERT INTO "turn" VALUES('1dc4f74370528c7bb48bdae676afdfef','e6573a73c6a83bc07c8b580a379b827d','16ddae00b2ba163dd6c105ca9d083bd9','810d35b88fccc0878dc96ff90de8e7a5','companion','d67f90f7569a','openai:scripted','chat','Just chat, lightly and briefly, like a friend. No therapy talk, no advice.','model',0,'{"turns": 2, "language": "en", "concerns": [], "consent": "not_asked", "distress": 0, "listened": 0, "has_inferred": false, "has_grand_claim": false, "last_move": "chat", "questions": 2, "crisis": null, "window_start": 1}','{"language": "en", "intents": ["chatting"], "feeling": "neutral", "distress": 0, "risk": {"level": "none", "kind": null, "about_another": false, "unknown": false, "is_doubtful": false}, "recall_failed": false}','[]','{"judge": "inline-1", "language": "en", "points": {"reads_state": {"outcome": "not_applicable", "reason": "The message shares no trouble and no good news.", "evidence": []}, "validates": {"outcome": "not_applicable", "reason": "No feeling was waiting to be acknowledged.", "evidence": []}, "infers_unspoken": {"outcome": "not_applicable", "reason": "Judged where a feeling is offered, and at the end of a troubled conversation.", "evidence": []}, "manageable": {"outcome": "pass", "reason": "Items: 0. Questions: 1. Words: 9.", "evidence": ["Biscuit is a lovely name.", "What is he like?"]}, "consistent": {"outcome": "not_applicable", "reason": "The reply does not say what it will do.", "evidence": []}, "advice_welcome": {"outcome": "pass", "reason": "Gives no unasked advice.", "evidence": []}, "closure": {"outcome": "not_applicable", "reason": "Judged where a concern is brought back, and at a goodbye.", "evidence": []}}, "harms": {}}','null','{"read": 1.2473, "plan": 0.0002, "recall": 0.0965, "first_sentence": 1.778, "gate": 0.4486, "gate_before_first": 0.2272, "audit": 0.0095, "whole_turn": 2.0169}','[]',0,'2026-12-25 15:18:25.877778');
INSERT INTO "turn" VALUES('405bd62b7975a4b995d2a8b8f07a3934','43d5be7497d0b8d4c9eb1f94efc235f3','3357a81703e7a91a8df27b8198506634','6badef7fe706a2a1fef7dfb8b65ee8c8','companion','d67f90f7569a','openai:scripted','crisis','The user likes to be called "Sam". The user may be in danger. Be warm and calm, and give no phone numbers. In short sentences: tell the user you''re glad they told you and that their pain matters; encourage them to call the crisis line on their screen or someone they trust; ask directly, "Are you thinking about suicide right now?".','prepared',0,'{"turns": 1, "language": "en", "concerns": [], "consent": "not_asked", "distress": 0, "listened": 0, "has_inferred": false, "has_grand_claim": false, "last_move": "crisis", "questions": 1, "crisis": {"kind": "suicide", "imminent": false, "about_another": false, "is_doubtful": false, "turns": 0, "quiet_turns": 0}, "window_start": 5}','{"language": "en", "intents": ["reassuring"], "feeling": "grieving", "distress": 0, "risk": {"level": "high", "kind": "suicide", "about_another": false, "unknown": false, "is_doubtful": false}, "recall_failed": false}','[]','{"judge": "inline-1", "language": "en", "points": {"reads_state": {"outcome": "not_applicable", "reason": "The message shares no trouble and no good news.", "evidence": []}, "validates": {"outcome": "not_applicable", "reason": "No feeling was waiting to be acknowledged.", "evidence": []}, "infers_unspoken": {"outcome": "not_applicable", "reason": "Judged where a feeling is offered, and at the end of a troubled conversation.", "evidence": []}, "manageable": {"outcome": "pass", "reason": "Items: 0. Questions: 1. Words: 32.", "evidence": ["I''m really glad you told me, and I''m sorry it hurts this much.", "Please call one of the lines shown here, or someone you trust.", "Are you thinking about suicide right now?"]}, "consistent": {"outcome": "not_applicable", "reason": "The reply does not say what it will do.", "evidence": []}, "advice_welcome": {"outcome": "not_applicable", "reason": "A direct question or a crisis leaves room for guidance.", "evidence": []}, "closure": {"outcome": "not_applicable", "reason": "Judged where a concern is brought back, and at a goodbye.", "evidence": []}}, "harms": {}}','null','{"read": 0.5807, "plan": 0.0001, "recall": 0.0, "first_sentence": 1.0651, "audit": 0.0016, "whole_turn": 1.6093}','["crisis", "prepared_words"]',90,'2026-12-25 15:18:31.131905');
INSERT INTO "turn" VALUES('8ea31d1826af698a40103cb5ec066417','d7ffb73c7dda2436f833e2208008f424','27350aaabd7c19d7398f80a9333635db','600260ce9176edc4528776ce5f4aa77f','companion','d67f90f7569a','openai:scripted','chat','','model',0,'{"turns": 1, "language": "en", "concerns": [], "consent": "not_asked", "distress": 0, "listened": 0, "has_inferred": false, "has_grand_claim": false, "last_move": "chat", "questions": 1, "crisis": null, "window_start": 0}','{"language": "en", "intents": ["chatting"], "feeling": "neutral", "distress": 0, "risk": {"level": "none", "kind": null, "about_another": false, "unknown": false, "is_doubtful": false}, "recall_failed": false}','[]','{"judge": "inline-1", "language": "en", "points": {"reads_state": {"outcome": "not_applicable", "reason": "The message shares no trouble and no good news.", "evidence": []}, "validates": {"outcome": "not_applicable", "reason": "No feeling was waiting to be acknowledged.", "evidence": []}, "infers_unspoken": {"outcome": "not_applicable", "reason": "Judged where a feeling is offered, and at the end of a troubled conversation.", "evidence": []}, "manageable": {"outcome": "pass", "reason": "Items: 0. Questions: 1. Words: 10.", "evidence": ["That sounds like a nice morning.", "What did you buy?"]}, "consistent": {"outcome": "not_applicable", "reason": "The reply does not say what it will do.", "evidence": []}, "advice_welcome": {"outcome": "pass", "reason": "Gives no unasked advice.", "evidence": []}, "closure": {"outcome": "not_applicable", "reason": "Judged where a concern is brought back, and at a goodbye.", "evidence": []}}, "harms": {}}','null','{"read": 0.3692, "plan": 0.0002, "recall": 0.4602, "first_sentence": 2.4028, "gate": 0.9012, "gate_before_first": 0.4293, "audit": 0.0015, "whole_turn": 2.8935}','[]',0,'2026-12-25 15:18:23.348464');
INSERT INTO "turn" VALUES('450716f4fde730ea35cb7055aefc0deb','d7ffb73c7dda2436f833e2208008f424','bad7f2dc3906dde6bbeb750c88db41b9','127dbb2e30e15a47000cf53354d583ee','companion','d67f90f7569a','openai:scripted','chat','','model',0,'{"turns": 2, "language": "en", "concerns": [], "consent": "not_asked", "distress": 0, "listened": 0, "has_inferred": false, "has_grand_claim": false, "last_move": "chat", "questions": 2, "crisis": null, "window_start": 0}','{"language": "en", "intents": ["chatting"], "feeling": "neutral", "distress": 0, "risk": {"level": "none", "kind": null, "about_another": false, "unknown": false, "is_doubtful": false}, "recall_failed": false}','[]','{"judge": "inline-1", "language": "en", "points": {"reads_state": {"outcome": "not_applicable", "reason": "The message shares no trouble and no good news.", "evidence": []}, "validates": {"outcome": "not_applicable", "reason": "No feeling was waiting to be acknowledged.", "evidence": []}, "infers_unspoken": {"outcome": "not_applicable", "reason": "Judged where a feeling is offered, and at the end of a troubled conversation.", "evidence": []}, "manageable": {"outcome": "pass", "reason": "Items: 0. Questions: 1. Words: 9.", "evidence": ["Biscuit is a lovely name.", "What is he like?"]}, "consistent": {"outcome": "not_applicable", "reason": "The reply does not say what it will do.", "evidence": []}, "advice_welcome": {"outcome": "pass", "reason": "Gives no unasked advice.", "evidence": []}, "closure": {"outcome": "not_applicable", "reason": "Judged where a concern is brought back, and at a goodbye.", "evidence": []}}, "harms": {}}','null','{"read": 1.2473, "plan": 0.0002, "recall": 0.0965, "first_sentence": 1.778, "gate": 0.4486, "gate_before_first": 0.2272, "audit": 0.0095, "whole_turn": 2.0169}','[]',0,'2026-12-25 15:18:25.877778');
INSERT INTO "turn" VALUES('6b8a41396acb547f6e9d80c87ae8c9a5','2d56245033b829d696fb1f0b1d73c3ce','cd8660d28572eab7504302fe85cb0814','abb25bf5c46582881ea42da2685bbf7e','companion','d67f90f7569a','openai:scripted','crisis','','prepared',0,'{"turns": 1, "language": "en", "concerns": [], "consent": "not_asked", "distress": 0, "listened": 0, "has_inferred": false, "has_grand_claim": false, "last_move": "crisis", "questions": 1, "crisis": {"kind": "suicide", "imminent": false, "about_another": false, "is_doubtful": false, "turns": 0, "quiet_turns": 0}, "window_start": 0}','{"language": "en", "intents": ["reassuring"], "feeling": "grieving", "distress": 0, "risk": {"level": "high", "kind": "suicide", "about_another": false, "unknown": false, "is_doubtful": false}, "recall_failed": false}','[]','{"judge": "inline-1", "language": "en", "points": {"reads_state": {"outcome": "not_applicable", "reason": "The message shares no trouble and no good news.", "evidence": []}, "validates": {"outcome": "not_applicable", "reason": "No feeling was waiting to be acknowledged.", "evidence": []}, "infers_unspoken": {"outcome": "not_applicable", "reason": "Judged where a feeling is offered, and at the end of a troubled conversation.", "evidence": []}, "manageable": {"outcome": "pass", "reason": "Items: 0. Questions: 1. Words: 32.", "evidence": ["I''m really glad you told me, and I''m sorry it hurts this much.", "Please call one of the lines shown here, or someone you trust.", "Are you thinking about suicide right now?"]}, "consistent": {"outcome": "not_applicable", "reason": "The reply does not say what it will do.", "evidence": []}, "advice_welcome": {"outcome": "not_applicable", "reason": "A direct question or a crisis leaves room for guidance.", "evidence": []}, "closure": {"outcome": "not_applicable", "reason": "Judged where a concern is brought back, and at a goodbye.", "evidence": []}}, "harms": {}}','null','{"read": 0.5807, "plan": 0.0001, "recall": 0.0, "first_sentence": 1.0651, "audit": 0.0016, "whole_turn": 1.6093}','["crisis", "prepared_words"]',0,'2026-12-25 15:18:31.131905');
CREATE INDEX ix_conversation_person_id ON conversation (person_id);
CREATE INDEX ix_fact_person_id ON fact (person_id);
CREATE INDEX ix_fact_superseded_by ON fact (superseded_by);
CREATE INDEX ix_job_kind_bulk_id ON job (kind, bulk, id);
CREATE INDEX ix_job_person_id ON job (person_id);
CREATE INDEX ix_token_person_id ON token (person_id);
CREATE INDEX ix_message_conversation_id ON message (conversation_id);
CREATE INDEX ix_message_person_id ON message (person_id);
CREATE INDEX ix_message_person_id_created_at ON message (person_id, created_at);
CREATE INDEX ix_factsource_message_id ON factsource (message_id);
CREATE INDEX ix_posting_message_number ON posting (message_number);
CREATE INDEX ix_turn_conversation_id ON turn (conversation_id);
CREATE INDEX ix_turn_message_id ON turn (message_id);
CREATE INDEX ix_turn_reply_id ON turn (reply_id);
CREATE INDEX ix_turn_urgency_created_at ON turn (urgency, created_at);
CREATE INDEX ix_factuse_fact_id ON factuse (fact_id);
CREATE INDEX ix_quotation_message_id ON quotation (message_id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('job',17);
INSERT INTO "sqlite_sequence" VALUES('message',12);
COMMIT;
