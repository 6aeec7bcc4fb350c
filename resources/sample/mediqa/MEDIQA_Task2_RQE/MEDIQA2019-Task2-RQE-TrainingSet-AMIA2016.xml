<?xml version="1.0" encoding="UTF-8"?>
<MEDIQA2019-Task2-RQE-TrainingSet-AMIA2016>
<pair pid="1" value="false">
<chq>I just started metformin and feel sick. What problems can it cause?</chq>
<faq>What is the usual dose of metformin?</faq>
</pair>
<pair pid="2" value="true">
<chq>My knees ache from osteoarthritis. What can be done short of surgery?</chq>
<faq>How is osteoarthritis treated without surgery?</faq>
</pair>
<pair pid="3" value="true">
<chq>Why does my heart suddenly race when I am sitting still?</chq>
<faq>What causes tachycardia?</faq>
</pair>
<pair pid="4" value="false">
<chq>My knees ache from osteoarthritis. What can be done short of surgery?</chq>
<faq>Who is at risk of osteoarthritis?</faq>
</pair>
<pair pid="5" value="true">
<chq>My father has pneumonia. Can I catch it from him?</chq>
<faq>Is pneumonia contagious?</faq>
</pair>
<pair pid="6" value="true">
<chq>There was blood in my urine this morning. What could be behind it?</chq>
<faq>What causes hematuria?</faq>
</pair>
<pair pid="7" value="false">
<chq>What tests will show whether I have osteoporosis?</chq>
<faq>How is hepatitis diagnosed?</faq>
</pair>
<pair pid="8" value="false">
<chq>I have had kidney stones twice. How do I keep them from coming back?</chq>
<faq>How are kidney stones diagnosed?</faq>
</pair>
<pair pid="9" value="true">
<chq>Which foods should I stay away from with gastritis?</chq>
<faq>What diet is advised for gastritis?</faq>
</pair>
<pair pid="10" value="true">
<chq>My blood test says anemia. Why would that happen?</chq>
<faq>What causes anemia?</faq>
</pair>
<pair pid="11" value="false">
<chq>My mother has cardiomyopathy. Could she have passed it on to me?</chq>
<faq>What are the symptoms of cardiomyopathy?</faq>
</pair>
<pair pid="12" value="true">
<chq>I have had kidney stones twice. How do I keep them from coming back?</chq>
<faq>How can kidney stones be prevented?</faq>
</pair>
<pair pid="13" value="false">
<chq>I sit all day on long flights. How can I avoid a clot in my leg?</chq>
<faq>How is deep vein thrombosis diagnosed?</faq>
</pair>
<pair pid="14" value="false">
<chq>My feet burn at night and I was told it is neuropathy. Is there anything that helps?</chq>
<faq>Is neuropathy inherited?</faq>
</pair>
<pair pid="15" value="true">
<chq>Is there a shot that keeps you from getting hepatitis B?</chq>
<faq>Is there a vaccine for hepatitis B?</faq>
</pair>
<pair pid="16" value="false">
<chq>The report mentions hydronephrosis and I do not know that word.</chq>
<faq>What is halitosis?</faq>
</pair>
<pair pid="17" value="false">
<chq>What should I do when my blood sugar drops too low?</chq>
<faq>How is hyperkalemia treated?</faq>
</pair>
<pair pid="18" value="false">
<chq>Why does my heart suddenly race when I am sitting still?</chq>
<faq>How is bradycardia treated?</faq>
</pair>
<pair pid="19" value="true">
<chq>I just started metformin and feel sick. What problems can it cause?</chq>
<faq>What are the side effects of metformin?</faq>
</pair>
<pair pid="20" value="true">
<chq>My feet burn at night and I was told it is neuropathy. Is there anything that helps?</chq>
<faq>What are the treatments for neuropathy?</faq>
</pair>
<pair pid="21" value="true">
<chq>My mother has cardiomyopathy. Could she have passed it on to me?</chq>
<faq>Is cardiomyopathy inherited?</faq>
</pair>
<pair pid="22" value="false">
<chq>My father has pneumonia. Can I catch it from him?</chq>
<faq>How is pneumonia treated?</faq>
</pair>
<pair pid="23" value="true">
<chq>I sit all day on long flights. How can I avoid a clot in my leg?</chq>
<faq>How can deep vein thrombosis be prevented?</faq>
</pair>
<pair pid="24" value="false">
<chq>I have a colonoscopy on Friday. What must I do the day before?</chq>
<faq>What are the risks of a colonoscopy?</faq>
</pair>
<pair pid="25" value="false">
<chq>My brother has cirrhosis. How long can he expect to live?</chq>
<faq>What causes cirrhosis?</faq>
</pair>
<pair pid="26" value="false">
<chq>Is there a shot that keeps you from getting hepatitis B?</chq>
<faq>What is the outlook for hepatitis B?</faq>
</pair>
<pair pid="27" value="true">
<chq>What should I do when my blood sugar drops too low?</chq>
<faq>How is hypoglycemia treated?</faq>
</pair>
<pair pid="28" value="true">
<chq>Will I lose my hair or be sick during chemotherapy?</chq>
<faq>What are the side effects of chemotherapy?</faq>
</pair>
<pair pid="29" value="true">
<chq>I have a colonoscopy on Friday. What must I do the day before?</chq>
<faq>How do I prepare for a colonoscopy?</faq>
</pair>
<pair pid="30" value="true">
<chq>What tests will show whether I have osteoporosis?</chq>
<faq>How is osteoporosis diagnosed?</faq>
</pair>
<pair pid="31" value="false">
<chq>Which foods should I stay away from with gastritis?</chq>
<faq>How is gastritis diagnosed?</faq>
</pair>
<pair pid="32" value="false">
<chq>I am having a cholecystectomy next week. How long until I am back to normal?</chq>
<faq>What causes gallstones?</faq>
</pair>
<pair pid="33" value="true">
<chq>How would I know if my thyroid is underactive?</chq>
<faq>What are the symptoms of hypothyroidism?</faq>
</pair>
<pair pid="34" value="false">
<chq>How would I know if my thyroid is underactive?</chq>
<faq>What are the symptoms of meningitis?</faq>
</pair>
<pair pid="35" value="true">
<chq>I am having a cholecystectomy next week. How long until I am back to normal?</chq>
<faq>How long is recovery after cholecystectomy?</faq>
</pair>
<pair pid="36" value="false">
<chq>Will I lose my hair or be sick during chemotherapy?</chq>
<faq>How much does chemotherapy cost?</faq>
</pair>
<pair pid="37" value="true">
<chq>My brother has cirrhosis. How long can he expect to live?</chq>
<faq>What is the outlook for cirrhosis?</faq>
</pair>
<pair pid="38" value="true">
<chq>The report mentions hydronephrosis and I do not know that word.</chq>
<faq>What is hydronephrosis?</faq>
</pair>
<pair pid="39" value="false">
<chq>There was blood in my urine this morning. What could be behind it?</chq>
<faq>What causes insomnia?</faq>
</pair>
<pair pid="40" value="false">
<chq>My blood test says anemia. Why would that happen?</chq>
<faq>What causes hypertension?</faq>
</pair>
</MEDIQA2019-Task2-RQE-TrainingSet-AMIA2016>
