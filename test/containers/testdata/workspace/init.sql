create table greetings (word text); insert into greetings values ('hello');
