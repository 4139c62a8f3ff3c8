/* JSON rows: their forms, their types, and what is refused. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "input_case.h"

#define CLEAN "<long,string> id,name|1,Zoë|2,"

static void test_forms(void **state)
{
    static const input_case cases[] = {
        {"{\"id\":1,\"name\":\"Zoë\"}\n{\"id\":2}\n", CLEAN},
        {"﻿{\"id\":1,\"name\":\"Zoë\"}\r\n\r\n  \r\n{\"id\":2}", CLEAN},
        {"{\"id\":1,\"name\":\"Zoë\"}\r{\"id\":2}", CLEAN},
        {"[\n {\n  \"id\": 1,\n  \"name\": \"Zo\\u00eb\"\n },\n {\"name\": null, \"id\": 2,},\n]\n", CLEAN},
        {"// rows\n{\"id\":1,\"name\":\"Zoë\"}{\"id\":2}", CLEAN},
        {"```json\n{\"id\":1,\"name\":\"Zoë\"}\n{\"id\":2}\n```\n", CLEAN},
        {"[" MANY("{\"a\":\"}\\\",{[\"},\n") "]", "<string> a" MANY("|\"}\"\",{[\"")},
    };
    CHECK(cases);
}

static void test_types(void **state)
{
    static const input_case cases[] = {
        {"{\"a\":\"007\",\"b\":\"5\",\"c\":\"true\",\"d\":\"\",\"e\":null}",
         "<string,string,string,string,string> a,b,c,d,e|007,5,true,\"\","},
        {"{\"a\":1,\"b\":true,\"c\":\"2024-01-31\",\"d\":\"2024-01-31T10:00:00+0100\"}\n{\"a\":2.5}",
         "<double,boolean,date,timestamptz> a,b,c,d|1.0,true,2024-01-31,2024-01-31T09:00:00+00:00|2.5,,,"},
        {"{\"a\":12345678901234567890,\"b\":NaN,\"c\":1.5}\n{\"c\":\"-Infinity\"}",
         "<string,double,double> a,b,c|12345678901234567890,NaN,1.5|,,-Infinity"},
        {"{\"a\":\"\\ud83d\\ude00\\t\\/\"}", "<string> a|\"😀\t/\""},
        {"{\"o\":{\"x\":1,\"l\":[[1],null,[]]}}\n{\"o\":{\"y\":\"z\"}}",
         "<struct<x: long, l: list<list<long>>, y: string>> "
         "o|\"{\"\"x\"\":1,\"\"l\"\":[[1],null,[]],\"\"y\"\":null}\"|\"{\"\"x\"\":null,\"\"l\"\":null,"
         "\"\"y\"\":\"\"z\"\"}\""},
        {"{\"a\":{\"x\": 1},\"b\":{},\"c\":[]}\n{\"a\":5}",
         "<string,string,list<string>> a,b,c|\"{\"\"x\"\": 1}\",{},[]|5,,"},
        {"{\"m\":{\"1\":2.5},\"N\":\"12\"}",
         "<map<int, double>,long> m,n|\"{\"\"1\"\":2.5}\",12",
         {0},
         "m:map<int,double>,n:long"},
        {"{\"a\":1,\"A\":2}", "<long,long> a,A|1,2"},
        {"l,s\n\"[1,2]\",\"{\"\"x\"\":\"\"2024-01-31\"\"}\"\n,{}",
         "<list<int>,struct<x: date>> l,s|\"[1,2]\",\"{\"\"x\"\":\"\"2024-01-31\"\"}\"|,\"{\"\"x\"\":null}\"",
         {0},
         "l:list<int>,s:struct<x:date>"},
    };
    CHECK(cases);
}

static void test_late_values(void **state)
{
    static const input_case cases[] = {
        {MANY("{\"a\":1}\n") "{\"b\":true}", "<long,boolean> a,b" MANY("|1,") "|,true"},
        {MANY("{\"a\":1}\n") "{\"a\":\"2\"}", "<string> a" MANY("|1") "|2", .note = "line 41"},
        {MANY("{\"a\":[]}\n") "{\"a\":[1]}", "<list<long>> a" MANY("|[]") "|[1]"},
        {MANY("{\"a\":{}}\n") "{\"a\":{\"x\":1}}",
         "<struct<x: long>> a" MANY("|\"{\"\"x\"\":null}\"") "|\"{\"\"x\"\":1}\""},
    };
    CHECK(cases);
}

static void test_bad_files(void **state)
{
    static const input_case cases[] = {
        {"{\"id\":1,\"name\":\"Zoë\"}\n{\"id\":2,\"name\":\"Bo",
         "!line 2: not valid JSON: a string has no closing quote"},
        {"{\"id\":1,\"name\":\"Zoë\"}\n{\"id\":2\n{\"id\":2}",
         "!line 2: not valid JSON: expected ',' or '}'"},
        {"{\"id\":1,\"name\":\"Zoë\"}\n{'id':2}", "!line 2: not valid JSON: expected a key in double quotes"},
        {"{\"id\":1,\"name\":\"Zoë\"}\n[1]", "!line 2: not valid JSON: expected a row"},
        {"[{\"id\":1,\"name\":\"Zoë\"},\n{\"id\":2}", "!line 2: not valid JSON: it ends where"},
        {"{\"a\":1x}", "!not valid JSON"},
        {"{\"a\":1,\"a\":2}", "!line 1: an object has the key 'a' twice"},
        {"{\"a\":\"\\ud83d\"}", "!half of a character"},
        {"{\"a\":[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[",
         "!nested more than 60 deep"},
        {"{\"a\":1}\n{\"a\":[1]}", "!line 2: column 'a': '[1]' is not a valid long", {0}, "a:long"},
        {"[]", "!has no columns"},
    };
    CHECK(cases);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_forms), cmocka_unit_test(test_types),
                                       cmocka_unit_test(test_late_values), cmocka_unit_test(test_bad_files)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
